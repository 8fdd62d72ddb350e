import { RUN_ENDED } from "../approvals/denials.ts";
import { PENDING_RESULT, PENDING_RESULT_TO_RETRY, toDenialResult } from "../protocol/decision.ts";
import type { Json } from "../protocol/json.ts";
import type { ToolMessage, TranscriptMessage } from "../protocol/transcript.ts";

/** A call as a client's history shows it. */
export interface ShownCall {
  toolCallId: string;
  tool: string;
  /** The run that made it, if the history says. */
  runId?: string;
  /** Its approval request, if the history says. */
  authorizationId?: string;
}

export interface RecordedOutcome {
  /** What was submitted or ran. Absent if the call is not on record. */
  input?: Json;
  output: Json;
  isError: boolean;
}

const NOT_ON_RECORD: RecordedOutcome = { output: toDenialResult(RUN_ENDED), isError: true };

const PENDING_TEXTS: unknown[] = [PENDING_RESULT, PENDING_RESULT_TO_RETRY].map((result) =>
  JSON.stringify(result),
);

/** Whether a client's history shows a call as deferred. It may have been denied since. */
export function isPendingText(result: Json | undefined): boolean {
  return PENDING_TEXTS.includes(result);
}

/**
 * Gives the recorded outcome of each of `shown`, which lists every call of a client's history in
 * order, open or not. One that is not on record is denied.
 *
 * Models reuse ids, so calls that share one are paired by position: from the start within a run
 * that the history names, since a client may have missed that run's end; otherwise from the end,
 * since either side may have dropped old messages.
 */
export function outcomeFinder(
  transcript: TranscriptMessage[],
  shown: ShownCall[],
): (call: ShownCall) => RecordedOutcome {
  const recorded = transcript.filter((message) => message.role === "tool");
  const runIds = new Set<string | undefined>(recorded.map(({ runId }) => runId));
  const named = new Set(shown.map(({ runId }) => runId).filter((runId) => runIds.has(runId)));
  const keyOf = ({ runId, tool, toolCallId }: ShownCall): string =>
    JSON.stringify([named.has(runId) ? runId : null, tool, toolCallId]);

  const records = Map.groupBy(recorded, keyOf);
  const pairs = new Map<ShownCall, ToolMessage | undefined>();
  for (const [key, calls] of Map.groupBy(shown, keyOf)) {
    const candidates = records.get(key) ?? [];
    for (const [index, call] of calls.entries()) {
      const skipped = named.has(call.runId) ? 0 : candidates.length - calls.length;
      pairs.set(call, candidates[skipped + index]);
    }
  }
  const asked = Map.groupBy(recorded, ({ authorizationId }) => authorizationId);
  return (call) => {
    // A deferred call and those that join it share one approval request.
    const sharing = (call.authorizationId && asked.get(call.authorizationId)) || [];
    const exact = sharing.find(({ toolCallId }) => toolCallId === call.toolCallId) ?? sharing[0];
    const record = exact?.tool === call.tool ? exact : pairs.get(call);
    const { input, output, isError = false } = record ?? {};
    return output === undefined ? NOT_ON_RECORD : { input, output, isError };
  };
}
