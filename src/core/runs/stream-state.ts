import canonicalize from "canonicalize";
import type { CallRef } from "../approvals/call.ts";
import type { Json } from "../protocol/json.ts";

/**
 * A tool call reaches the gateway twice, on the backend's stream and from its guard, in either
 * order. A slot holds whichever came first, so that the call gets one frame of each kind.
 */
export interface Slot {
  tool: string;
  /** What its frames call it. */
  toolCallId: string;
  /** What the stream calls it. That differs if a proxy submitted it first, and got an id of ours. */
  streamedAs?: string;
  input: Json;
  iteration: number;
  callSeq: number;
  callId: string;
  /** `callId` is that of a deferred call with this tool and input, which it is expected to join. */
  expectsJoin?: boolean;
  streamed: boolean;
  /** The framework refused it (no such tool, bad arguments), so no guard will submit it. */
  rejected: boolean;
  call?: CallRef;
  proxied?: boolean;
  /** What its guard reported, or the denial. It tells apart the results of calls that share an id. */
  result?: SlotResult;
}

export interface SlotResult {
  output: Json;
  isError: boolean;
}

/** Where a relayed run's stream has got to. */
export interface StreamState {
  iteration: number;
  stepEnded: boolean;
  textLength: number;
  chunksLength: number;
  /** The calls whose result the stream has yet to show, in order of arrival. */
  slots: Slot[];
}

export function newStreamState(): StreamState {
  return { iteration: 1, stepEnded: false, textLength: 0, chunksLength: 0, slots: [] };
}

/** The iteration for new output from the model. A step with no output does not count. */
export function enterIteration(stream: StreamState): number {
  if (stream.stepEnded) stream.iteration += 1;
  stream.stepEnded = false;
  return stream.iteration;
}

/** The first of the slots that has this tool and input. */
export function findByInput(
  slots: readonly Slot[],
  { tool, input }: { tool: string; input: Json },
): Slot | undefined {
  const candidates = slots.filter((slot) => slot.tool === tool);
  const text = candidates.length > 0 && canonicalize(input);
  return candidates.find((slot) => canonicalize(slot.input) === text);
}

export interface StreamedCall {
  tool: string;
  toolCallId: string;
  input: Json;
}

/** The call on the stream that a submission is, if the stream has shown it yet. */
export function findStreamed(
  { slots }: StreamState,
  submitted: StreamedCall & { proxy?: object },
): Slot | undefined {
  const free = slots.filter(({ call, rejected }) => !call && !rejected);
  return submitted.proxy ? findByInput(free, submitted) : findById(free, submitted);
}

export function findSubmitted({ slots }: StreamState, streamed: StreamedCall): Slot | undefined {
  const unseen = slots.filter((slot) => !slot.streamed);
  const proxied = unseen.filter((slot) => slot.proxied);
  return findById(unseen, streamed) ?? findByInput(proxied, streamed);
}

/** The input tells apart calls that share an id. It may also differ, if a framework transformed it. */
function findById(slots: readonly Slot[], call: StreamedCall): Slot | undefined {
  const named = slots.filter((it) => it.toolCallId === call.toolCallId && it.tool === call.tool);
  return (named.length > 1 && findByInput(named, call)) || named[0];
}
