import type { ApprovalRequestFrame, RunFrame } from "../../core/protocol/frames.ts";
import { isJsonObject, type Json } from "../../core/protocol/json.ts";
import {
  OUTCOME_UNKNOWN,
  type ToolMessage,
  type Transcript,
  type TranscriptMessage,
} from "../../core/protocol/transcript.ts";
import type { CallPart, Turn, Verdict } from "./types.ts";

type Parts = Turn["parts"];
type AboutCall = { tool: string; toolCallId: string; input?: Json; runId: string; agent?: string };
type ResultFrame = Extract<RunFrame, { type: "tool_result" }>;

export function updateTurn(
  turns: readonly Turn[],
  runId: string,
  change: (turn: Turn) => Turn,
): readonly Turn[] {
  const index = turns.findLastIndex((turn) => turn.runId === runId);
  const turn = turns[index];
  if (turn) return turns.with(index, change(turn));
  return [...turns, change({ runId, parts: [], state: "running" })];
}

/** Puts a page of the transcript in front of `later`. A run may straddle the two. */
export function prependPage(
  { messages, runs }: Pick<Transcript, "messages" | "runs">,
  later: readonly Turn[],
): Turn[] {
  const turns = new Map<string, Turn>();
  const byTurn = Map.groupBy(messages, turnIdOf);
  for (const { runId, kind, state, error } of runs) {
    if (kind === "child") continue;
    turns.set(runId, {
      runId,
      parts: [],
      state: state === "open" ? "running" : state,
      ...(error && { error }),
    });
  }
  for (const [runId, ofTurn] of byTurn) {
    // An attached run may have no frame of its own yet, but only its delegate's.
    const turn: Turn = {
      runId,
      state: "running",
      ...turns.get(runId),
      parts: ofTurn.flatMap(toParts),
    };
    const prompt = ofTurn.find((message) => message.role === "user");
    turns.set(runId, prompt?.role === "user" ? { ...turn, prompt: prompt.text } : turn);
  }
  for (const turn of later) {
    const start = turns.get(turn.runId);
    const whole = start ? { ...start, ...turn, parts: [...start.parts, ...turn.parts] } : turn;
    turns.set(turn.runId, whole);
  }
  return [...turns.values()];
}

function toParts(message: TranscriptMessage): Parts {
  if (message.role === "tool") return [toCall(message)];
  if (message.role === "user") return [];
  return [{ type: "text", iteration: message.iteration, text: message.text }];
}

export function toCall(message: ToolMessage): CallPart {
  const { edited, authorizationId, output, isError = false, truncated } = message;
  const call: CallPart = {
    ...newCall(message),
    ...(edited && { edited }),
    ...(authorizationId && { authorizationId }),
  };
  if (isUnreported(message))
    return authorizationId ? { ...call, verdict: { allowed: true } } : call;
  return output === undefined ? call : withResult(call, { output, isError, truncated });
}

/** Whether the call was released, and its run ended before its result came. */
export function isUnreported({ output, isError }: ToolMessage): boolean {
  return isError === true && output === OUTCOME_UNKNOWN;
}

/** Whether this is the last frame of a turn. A delegate's run ends within its parent's. */
export function endsTurn({ type, rootRunId }: RunFrame): boolean {
  return (type === "done" || type === "error") && rootRunId === undefined;
}

export function turnIdOf({ runId, rootRunId }: { runId: string; rootRunId?: string }): string {
  return rootRunId ?? runId;
}

export function applyFrame(turn: Turn, frame: RunFrame): Turn {
  const { parts } = turn;
  switch (frame.type) {
    case "text":
      return { ...turn, parts: addText(parts, frame) };
    case "tool_call":
      return { ...turn, parts: [...parts, newCall(frame)] };
    case "tool_authorization":
      return { ...turn, parts: addApprovalRequest(parts, frame) };
    case "tool_result":
      return { ...turn, parts: addResult(parts, frame) };
    case "signal": {
      if (frame.signal === "stop") return frame.rootRunId ? turn : { ...turn, state: "stopped" };
      const edit = frame.input !== undefined && ({ input: frame.input, edited: true } as const);
      const settled = parts.map((part) =>
        part.type === "call" && part.authorizationId === frame.authorizationId
          ? { ...part, ...edit, verdict: toDecision(frame) }
          : part,
      );
      return { ...turn, parts: settled };
    }
    case "done": {
      if (!endsTurn(frame)) return turn;
      // With `stream: false` this is the only frame that has the text.
      const isNews = frame.text !== "" && !parts.some((part) => part.type === "text");
      const state = turn.state === "stopped" ? "stopped" : "done";
      return { ...turn, state, parts: isNews ? addText(parts, frame) : parts };
    }
    case "error":
      if (!endsTurn(frame)) return turn;
      return { ...turn, state: "failed", error: { code: frame.code, message: frame.message } };
    case "approval":
    case "chunk":
      return turn;
    default:
      // A newer gateway may send types that this client has not heard of.
      frame satisfies never;
      return turn;
  }
}

export function toDecision({ allowed, code, reason }: Verdict): Verdict {
  return allowed ? { allowed } : { allowed, code, reason };
}

function addText(parts: Parts, { iteration, text }: { iteration: number; text: string }): Parts {
  const last = parts.at(-1);
  if (last?.type === "text" && last.iteration === iteration) {
    return parts.with(-1, { ...last, text: last.text + text });
  }
  return [...parts, { type: "text", iteration, text }];
}

function newCall(frame: AboutCall): CallPart {
  const { tool, toolCallId, input = null, agent, runId: childRunId } = frame;
  return { type: "call", tool, toolCallId, input, ...(agent && { agent, childRunId }) };
}

function addApprovalRequest(parts: Parts, frame: ApprovalRequestFrame): Parts {
  const { input, authorizationId, replaces } = frame;
  const unasked = openCalls(parts, frame).filter((call) => call.authorizationId === replaces);
  const call =
    unasked.find((call) => JSON.stringify(call.input) === JSON.stringify(input)) ?? unasked[0];
  // The request's input is what will run; a framework may have changed what the model wrote.
  return replace(parts, call, { ...newCall(frame), authorizationId });
}

function addResult(parts: Parts, frame: ResultFrame): Parts {
  const call = findByResult(openCalls(parts, frame), frame);
  return replace(parts, call, withResult(call ?? newCall(frame), frame));
}

/** Which of the open calls that share a `toolCallId` a result is for. */
export function findByResult<Call extends { authorizationId?: string }>(
  open: Call[],
  frame: ResultFrame,
): Call | undefined {
  const fitting = open.filter(({ authorizationId }) => authorizationId === frame.authorizationId);
  // The policy refuses a call at once, so such a denial is for the newest.
  return fitting.at(denialReason(frame) === undefined ? 0 : -1) ?? open[0];
}

function openCalls(parts: Parts, frame: AboutCall): CallPart[] {
  return parts
    .filter((part) => part.type === "call")
    .filter((call) => call.toolCallId === frame.toolCallId && call.tool === frame.tool)
    .filter((call) => !call.result && call.childRunId === (frame.agent && frame.runId));
}

/** There is nothing to replace when the agent's `emit` leaves out `tool_call`. */
function replace(parts: Parts, old: CallPart | undefined, call: CallPart): Parts {
  return old ? parts.with(parts.indexOf(old), call) : [...parts, call];
}

type PartResult = NonNullable<CallPart["result"]>;

function withResult(call: CallPart, { output, isError, truncated }: PartResult): CallPart {
  const result = { output, isError, ...(truncated && { truncated }) };
  if (call.verdict) return { ...call, result };
  const reason = denialReason(result);
  if (reason !== undefined) return { ...call, result, verdict: { allowed: false, reason } };
  return { ...call, result, ...(call.authorizationId && { verdict: { allowed: true } }) };
}

export function denialReason({ output, isError }: PartResult): string | undefined {
  const isDenial = isError && isJsonObject(output) && output.authorized === false;
  return isDenial && typeof output.reason === "string" ? output.reason : undefined;
}
