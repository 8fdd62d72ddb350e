import type { ApprovalRequestFrame, ReadyFrame, RunFrame } from "../../core/protocol/frames.ts";
import type { Transcript } from "../../core/protocol/transcript.ts";
import { applyFrame, applyToRequest, turnIdOf, updateTurn } from "./turns.ts";
import type { ConversationSnapshot, PendingQuestion, Turn, Verdict } from "./types.ts";

export const EMPTY: ConversationSnapshot = {
  status: "connecting",
  error: undefined,
  turns: [],
  hasEarlier: false,
  pending: [],
  outbox: [],
  answers: [],
  isStopping: false,
};

export function withReady(
  snapshot: ConversationSnapshot,
  ready: ReadyFrame,
  now: number,
): ConversationSnapshot {
  return {
    ...snapshot,
    status: "open",
    error: undefined,
    pending: ready.pending.map((request) => toPending(request, now)),
  };
}

export function withFrame(snapshot: ConversationSnapshot, frame: RunFrame): ConversationSnapshot {
  const turns =
    applyToRequest(snapshot.turns, frame) ??
    updateTurn(snapshot.turns, turnIdOf(frame), (turn) => applyFrame(turn, frame));
  return { ...snapshot, turns };
}

/** For frames after `ready` alone: its list already accounts for those that are replayed. */
export function withPendingAfter(
  snapshot: ConversationSnapshot,
  frame: RunFrame,
  now: number,
): ConversationSnapshot {
  const { pending, turns } = snapshot;
  if (frame.type === "tool_authorization") {
    const others = pending.filter(({ authorizationId }) => authorizationId !== frame.replaces);
    return { ...snapshot, pending: [...others, toPending(frame, now)] };
  }
  if (frame.type === "deferred" || (frame.type === "approval" && !frame.claimBy)) {
    const change =
      frame.type === "deferred" ? ({ deferred: true } as const) : { approvedBy: frame.approvedBy };
    const update = (request: PendingQuestion): PendingQuestion =>
      request.authorizationId === frame.authorizationId ? { ...request, ...change } : request;
    return { ...snapshot, pending: pending.map(update) };
  }
  const open = pending.filter((request) => !settles(frame, request, turns));
  return open.length === pending.length ? snapshot : { ...snapshot, pending: open };
}

/** An agent's `emit` may leave out `signal`, so a result or the run's end settles a request too. */
function settles(frame: RunFrame, request: PendingQuestion, turns: readonly Turn[]): boolean {
  if (frame.type === "signal" || frame.type === "approval") {
    return "authorizationId" in frame && frame.authorizationId === request.authorizationId;
  }
  if (frame.runId !== request.runId || request.deferred) return false;
  if (frame.type === "tool_result") return !!findDecision(turns, request.authorizationId);
  return frame.type === "done" || frame.type === "error";
}

export function findDecision(turns: readonly Turn[], authorizationId: string): Verdict | undefined {
  for (const turn of turns) {
    for (const part of turn.parts) {
      if (part.type === "call" && part.authorizationId === authorizationId) return part.verdict;
    }
  }
  return undefined;
}

function toPending(request: ApprovalRequestFrame, now: number): PendingQuestion {
  return { ...request, deadline: now + request.expiresInSeconds * 1000 };
}

/** Moves each message whose run has begun out of the outbox, and into its turn. */
export function withStartedMessages(snapshot: ConversationSnapshot): ConversationSnapshot {
  let { turns, outbox } = snapshot;
  for (const message of snapshot.outbox) {
    if (message.state !== "accepted" || !turns.some(({ runId }) => runId === message.runId))
      continue;
    outbox = outbox.filter((other) => other !== message);
    if (message.truncated) continue;
    turns = updateTurn(turns, message.runId, (turn) => ({ ...turn, prompt: message.text }));
  }
  return outbox === snapshot.outbox ? snapshot : { ...snapshot, turns, outbox };
}

/** Users' messages are not frames, so those of other tabs are only found in the transcript. */
export function withPrompts(
  snapshot: ConversationSnapshot,
  transcript: Transcript,
): ConversationSnapshot {
  let { turns } = snapshot;
  const known = new Map(turns.map((turn) => [turn.runId, turn.prompt]));
  for (const message of transcript.messages) {
    if (message.role !== "user" || known.get(message.runId) !== undefined) continue;
    turns = updateTurn(turns, message.runId, (turn) => ({ ...turn, prompt: message.text }));
  }
  return turns === snapshot.turns ? snapshot : { ...snapshot, turns };
}

/** Returns the way to stop listening. */
export function listen<Listener>(listeners: Set<Listener>, listener: Listener): () => void {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

export function notify<Value>(listeners: Set<(value: Value) => void>, value: Value): void {
  for (const listener of [...listeners]) {
    try {
      listener(value);
    } catch (error) {
      // Reported as any event handler's error is, and the other listeners still run.
      queueMicrotask(() => {
        throw error;
      });
    }
  }
}
