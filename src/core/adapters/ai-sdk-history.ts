import { isJsonObject, type Json, type JsonObject, stringOf } from "../protocol/json.ts";
import { DELEGATE_CALL_PREFIX, objectsIn, type TranscriptMessage } from "../protocol/transcript.ts";
import { resultFields } from "./ai-sdk-messages.ts";
import { isPendingText, outcomeFinder, type ShownCall } from "./recorded-outcomes.ts";

/**
 * A client's own messages, made safe to forward. The SDK runs a tool whose part says that it was
 * approved, and a provider refuses a call with no result, so every call leaves here closed.
 */
export function closeHistory(history: JsonObject[], transcript: TranscriptMessage[]): JsonObject[] {
  const calls = new Map<Json, ShownCall>();
  for (const { id, parts } of history) {
    for (const part of objectsIn(parts)) {
      if (isCall(part) && !isDelegates(part)) calls.set(part, shownCall(part, id));
    }
  }
  const outcomeOf = outcomeFinder(transcript, [...calls.values()]);

  function close(part: JsonObject): JsonObject[] {
    const call = calls.get(part);
    if (!call) return isCall(part) ? [] : [part];
    const { approval: _, ...unasked } = part;
    if (hasResult(part)) return [unasked];
    const { output: _output, preliminary: _preliminary, rawInput: _raw, ...open } = unasked;
    const { input = part.input ?? {}, output, isError } = outcomeOf(call);
    return [{ ...open, input, ...resultFields(output, isError) }];
  }

  return history.map((message) => {
    const { parts, content } = message;
    return {
      ...message,
      ...(Array.isArray(parts) && { parts: objectsIn(parts).flatMap(close) }),
      // A route may hand `messages` to the model as they are, in the SDK's other format.
      ...(Array.isArray(content) && { content: content.filter((part) => !isApproval(part)) }),
    };
  });
}

function shownCall(part: JsonObject, messageId: Json | undefined): ShownCall {
  const { type, toolName, toolCallId, approval } = part;
  return {
    tool: type === "dynamic-tool" ? stringOf(toolName) : stringOf(type).slice("tool-".length),
    toolCallId: stringOf(toolCallId),
    runId: stringOf(messageId),
    authorizationId: isJsonObject(approval) ? stringOf(approval.id) : undefined,
  };
}

function isCall({ type }: JsonObject): boolean {
  return type === "dynamic-tool" || stringOf(type).startsWith("tool-");
}

function isDelegates({ toolCallId }: JsonObject): boolean {
  return stringOf(toolCallId).startsWith(DELEGATE_CALL_PREFIX);
}

function hasResult({ state, preliminary, errorText }: JsonObject): boolean {
  if (state === "output-error") return !isPendingText(errorText);
  return state === "output-available" && !preliminary;
}

function isApproval(part: Json): boolean {
  return isJsonObject(part) && stringOf(part.type).startsWith("tool-approval-");
}
