import { ALREADY_RELEASED } from "../../core/approvals/denials.ts";
import { isPendingResult, toDenialResult } from "../../core/protocol/decision.ts";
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
  for (const { runId, kind, resumed, state, error } of runs) {
    if (kind === "child") continue;
    turns.set(runId, {
      runId,
      parts: [],
      state: state === "open" ? "running" : state,
      ...(resumed && { resumed }),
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
  const shown = output === undefined ? call : withResult(call, { output, isError, truncated });
  const { deferred } = message;
  if (deferred !== "released" && deferred !== "denied")
    return deferred ? { ...shown, deferred } : shown;
  return { verdict: { allowed: deferred === "released" }, ...shown, deferred };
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

/**
 * Takes a frame about an approval request, wherever its calls are: a deferred call outlives its turn,
 * and later turns may join it. Undefined for a frame that belongs to its own turn alone.
 */
export function applyToRequest(
  turns: readonly Turn[],
  frame: RunFrame,
): readonly Turn[] | undefined {
  if (frame.type === "approval") {
    const approve = (call: CallPart): CallPart =>
      call.deferred && frame.claimBy ? { ...call, deferred: "approved" } : call;
    return updateCalls(turns, frame.authorizationId, approve);
  }
  if (frame.type === "signal" && frame.signal === "authorize") {
    return updateCalls(turns, frame.authorizationId, (call) => settled(call, frame));
  }
  if (frame.type !== "tool_authorization" || !frame.deferred) return undefined;
  const { authorizationId, input } = frame;
  return updateCalls(turns, frame.replaces, (call) => ({
    ...call,
    ...{ authorizationId, input },
    ...(call.deferred && { deferred: "pending" }),
  }));
}

function updateCalls(
  turns: readonly Turn[],
  authorizationId: string | undefined,
  change: (call: CallPart) => CallPart,
): readonly Turn[] {
  const isAbout = (part: Parts[number]): part is CallPart =>
    part.type === "call" && part.authorizationId === authorizationId;
  return turns.map((turn) =>
    turn.parts.some(isAbout)
      ? { ...turn, parts: turn.parts.map((part) => (isAbout(part) ? change(part) : part)) }
      : turn,
  );
}

function settled(call: CallPart, signal: Verdict & { input?: Json }): CallPart {
  const verdict = toDecision(signal);
  if (!call.deferred) {
    return {
      ...call,
      ...(signal.input !== undefined && { input: signal.input, edited: true }),
      verdict,
    };
  }
  if (verdict.allowed) return { ...call, verdict, deferred: "released" };
  const output = toDenialResult({ reason: verdict.reason ?? "" });
  return { ...call, verdict, deferred: "denied", result: { output, isError: true } };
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
    case "joined": {
      const { authorizationId, resumed } = frame;
      const call = openCalls(parts, frame).findLast((it) => it.authorizationId === undefined);
      const joined = { ...(call ?? newCall(frame)), authorizationId };
      return { ...turn, ...(resumed && { resumed }), parts: replace(parts, call, joined) };
    }
    case "deferred":
      return { ...turn, parts: parts.map((part) => withDeferral(part, frame.authorizationId)) };
    case "signal":
      return frame.signal === "stop" && !frame.rootRunId ? { ...turn, state: "stopped" } : turn;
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

function withDeferral(part: Parts[number], authorizationId: string): Parts[number] {
  if (part.type === "text" || part.authorizationId !== authorizationId || part.result) return part;
  const { verdict } = part;
  return { ...part, deferred: verdict ? (verdict.allowed ? "released" : "denied") : "pending" };
}

function addResult(parts: Parts, frame: ResultFrame): Parts {
  const call = findByResult(openCalls(parts, frame), frame) ?? findReported(parts, frame);
  const { deferred, ...rest } = call ?? newCall(frame);
  // Of two calls in one turn that share a request, one may be deferred and the other claim it.
  const next = deferred && isPendingResult(frame.output) ? { ...rest, deferred } : rest;
  return replace(parts, call, withResult(next, frame));
}

/** A transcript has a guard's report, and the frame for it comes later, from the backend's stream. */
function findReported(parts: Parts, frame: ResultFrame): CallPart | undefined {
  const last = callsNamedBy(parts, frame).at(-1);
  return last?.input !== null && last?.authorizationId === frame.authorizationId ? last : undefined;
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
  return callsNamedBy(parts, frame).filter((call) => !call.result);
}

function callsNamedBy(parts: Parts, frame: AboutCall): CallPart[] {
  return parts
    .filter((part) => part.type === "call")
    .filter((call) => call.toolCallId === frame.toolCallId && call.tool === frame.tool)
    .filter((call) => call.childRunId === (frame.agent && frame.runId));
}

/** There is nothing to replace when the agent's `emit` leaves out `tool_call`. */
function replace(parts: Parts, old: CallPart | undefined, call: CallPart): Parts {
  return old ? parts.with(parts.indexOf(old), call) : [...parts, call];
}

type PartResult = NonNullable<CallPart["result"]>;

function withResult(call: CallPart, { output, isError, truncated }: PartResult): CallPart {
  const result = { output, isError, ...(truncated && { truncated }) };
  const reason = denialReason(result);
  // The release of a request that several calls share may have gone to another of them.
  const isOverruled = reason === ALREADY_RELEASED.reason;
  if ((call.verdict && !isOverruled) || isPendingResult(output)) return { ...call, result };
  if (reason !== undefined) return { ...call, result, verdict: { allowed: false, reason } };
  return { ...call, result, ...(call.authorizationId && { verdict: { allowed: true } }) };
}

export function denialReason({ output, isError }: PartResult): string | undefined {
  const isDenial =
    isError && isJsonObject(output) && output.authorized === false && !output.pending;
  return isDenial && typeof output.reason === "string" ? output.reason : undefined;
}
