/** The results that a conversation keeps, for the facts of its later calls. */
import canonicalize from "canonicalize";
import { byteLength, type Json } from "../protocol/json.ts";
import { LIMITS } from "../protocol/limits.ts";
import { isFailure, readOutput } from "./output.ts";

/** What a fact's `where` sees as `result`. It has no `output` until its call is reported. */
export type ToolResult = { tool: string; input: Json; output?: Json };

/** A released call. Its result is stored apart, since that may be large. */
export interface KeptCall {
  /** Orders calls by their release. */
  position: number;
  /** Absent if no fact was taken from its tool at the time, so that its result is not awaited. */
  callId?: string;
  runId: string;
  /** The name of its tool's entry in the bundle. */
  toolId: string;
  releasedAt: number;
  /** `reading` has no result yet, and changes nothing. `unknown` may have outdated older results. */
  state: "reading" | "unknown" | "reported";
}

export interface ResultStore {
  /** Newest first. */
  list(): readonly KeptCall[];
  read(call: KeptCall): ToolResult | undefined;
  save(call: KeptCall, result: ToolResult | undefined): void;
  delete(call: KeptCall): void;
}

export interface Release extends Required<Omit<KeptCall, "position" | "state">> {
  tool: string;
  input: Json;
  isRead: boolean;
  /** Whether some fact is taken from its tool. */
  isSource: boolean;
}

export function noteRelease(store: ResultStore, release: Release): void {
  const { tool, input, isRead, isSource, callId, ...call } = release;
  if (!isSource && isRead) return;
  const kept = store.list();
  // From the clock, so that positions still grow after all calls have been pruned.
  const position = Math.max(call.releasedAt, (kept[0]?.position ?? 0) + 1);
  if (isSource) {
    const state = isRead ? "reading" : "unknown";
    store.save({ ...call, callId, position, state }, ifKeepable({ tool, input }));
    return;
  }
  // A later bundle may take a fact from this tool, and must then not get a result from before this write.
  const earlier = kept.find((it) => it.toolId === call.toolId && it.callId === undefined);
  const newest = kept.find((it) => it.callId !== undefined);
  if (!newest || (earlier && earlier.position > newest.position)) return;
  if (earlier) store.delete(earlier);
  store.save({ ...call, position, state: "unknown" }, undefined);
}

/** How a call ended. One that succeeded has no `output` if a person had to say so. */
export interface Ending {
  failed: boolean;
  output?: Json;
}

export function noteEnding(store: ResultStore, callId: string, { failed, output }: Ending): void {
  const call = store.list().find((it) => it.callId === callId);
  if (!call) return;
  if (failed || isFailure(output ?? null)) {
    store.delete(call);
    return;
  }
  const started = store.read(call);
  const result = started && output !== undefined ? withOutput(started, output) : undefined;
  store.save({ ...call, state: result ? "reported" : "unknown" }, result);
}

function withOutput(started: ToolResult, reported: Json): ToolResult | undefined {
  try {
    const output = readOutput(reported);
    return output === undefined ? undefined : ifKeepable({ ...started, output });
  } catch {
    // It is nested too deeply, or holds half of a surrogate pair.
    return undefined;
  }
}

function ifKeepable(result: ToolResult): ToolResult | undefined {
  return byteLength(canonicalize(result) ?? "") <= LIMITS.keptResultBytes ? result : undefined;
}

/** The calls past the limits. They are the oldest, so forgetting one never uncovers an older result. */
export function overflowOf(store: ResultStore): readonly KeptCall[] {
  const kept = store.list();
  const oldest = kept.filter(({ state }) => state === "reported")[LIMITS.keptResults];
  return kept.slice(Math.min(LIMITS.keptCalls, oldest ? kept.indexOf(oldest) : Infinity));
}

/** For a conversation that is only imagined. */
export class MemoryResultStore implements ResultStore {
  /** In the order of their positions, since each new one is the greatest. */
  readonly #entries = new Map<number, { call: KeptCall; result: ToolResult | undefined }>();

  list(): KeptCall[] {
    return Array.from(this.#entries.values(), ({ call }) => call).reverse();
  }

  read({ position }: KeptCall): ToolResult | undefined {
    return this.#entries.get(position)?.result;
  }

  save(call: KeptCall, result: ToolResult | undefined): void {
    this.#entries.set(call.position, { call, result });
  }

  delete({ position }: KeptCall): void {
    this.#entries.delete(position);
  }
}
