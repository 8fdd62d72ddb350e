import { toErrorBody } from "../../core/protocol/errors.ts";
import { byteLength } from "../../core/protocol/json.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import type { Outcome } from "../execution/output.ts";
import { type Gateway, send } from "./gateway.ts";

const REPORT_MS = 2000;
const UNREPORTABLE = "the tool's output is too large or has no JSON form, so it is not shown";

/** Tells the gateway how an execution ended. Never throws: the tool has run, and its result stands. */
export async function report(
  gateway: Gateway,
  { attempt, tool }: { attempt: string; tool: string },
  { output, isError }: Outcome,
): Promise<void> {
  const post = (body: string): Promise<unknown> =>
    send(gateway, { path: "/v1/run/results", body, timeoutMs: REPORT_MS, patienceMs: REPORT_MS });
  const withoutOutput = JSON.stringify({ attempt, output: UNREPORTABLE, isError });

  try {
    await post(serialize(attempt, { output, isError }) ?? withoutOutput).catch((error) => {
      // The audit log needs the outcome even when the gateway will not take the output.
      if (["too_large", "invalid_input"].includes(toErrorBody(error).code)) {
        return post(withoutOutput);
      }
      throw error;
    });
  } catch (error) {
    const { message } = toErrorBody(error);
    console.warn(`countersign: "${tool}" ran, but its result was not recorded: ${message}`);
  }
}

function serialize(attempt: string, { output, isError }: Outcome): string | undefined {
  try {
    const json = JSON.stringify(output, (_, item) => (typeof item === "bigint" ? `${item}` : item));
    const body = `{"attempt":"${attempt}","isError":${isError},"output":${json ?? "null"}}`;
    return byteLength(body) <= LIMITS.requestBytes ? body : undefined;
  } catch {
    return undefined;
  }
}
