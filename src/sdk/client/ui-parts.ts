/** The tool parts of a chat's own messages. */
import { asText, isJsonObject, type Json, type JsonObject } from "../../core/protocol/json.ts";
import { OUTCOME_UNKNOWN, objectsIn } from "../../core/protocol/transcript.ts";
import type { CallPart } from "./types.ts";

/** A `UIMessage`, of whichever version of the SDK. */
export type Messages = readonly { id: string; role: string; parts: readonly object[] }[];

export function partsOf(message: Messages[number] | undefined): JsonObject[] {
  return objectsIn(message?.parts as Json | undefined);
}

export function isUnsettled({ state, errorText }: JsonObject): boolean {
  return /^(input-available|approval-)/.test(String(state)) || errorText === OUTCOME_UNKNOWN;
}

export function withOutcome(part: JsonObject, call: CallPart): JsonObject {
  const { authorizationId: id, input, verdict, result } = call;
  const { errorText: shown, ...rest } = part;
  if (!result && shown === OUTCOME_UNKNOWN) return part;
  const reason = verdict?.reason === undefined ? undefined : { reason: verdict.reason };
  const approval = id &&
    verdict && { ...approvalOf(part), id, approved: verdict.allowed, ...reason };
  const known = { ...rest, input, ...(approval && { approval }) };
  if (verdict?.allowed === false) return { ...known, state: "output-denied" };
  if (result?.isError === false)
    return { ...known, state: "output-available", output: result.output };
  const output = result ? result.output : OUTCOME_UNKNOWN;
  return { ...known, state: "output-error", errorText: asText(output) };
}

export function approvalOf({ approval }: JsonObject): JsonObject | undefined {
  return isJsonObject(approval) ? approval : undefined;
}

/** The approval request as it was when the part was last told of it. */
export function descriptorOf(part: JsonObject): JsonObject | undefined {
  const descriptor = approvalOf(part)?.descriptor;
  return isJsonObject(descriptor) ? descriptor : undefined;
}
