import { CountersignError } from "../protocol/errors.ts";
import { formatBytes, LIMITS } from "../protocol/limits.ts";
import type { BackendEvent } from "../runs/streamed.ts";
import { type Content, jsonIn, toResultEvent } from "./ag-ui-results.ts";

/** The calls of one reply, from their first fragment to their result. */
export class StreamedCalls {
  /** Calls whose arguments are still arriving. */
  readonly #drafts = new Map<string, { tool: string; text: string }>();
  readonly #unanswered = new Set<string>();
  /** How often each id was called and answered, since models reuse ids. */
  readonly #counts = new Map<string, { calls: number; results: number }>();
  /** Results that a snapshot showed, and that an event may yet repeat. */
  readonly #foreseen = new Set<string>();
  #argumentsLength = 0;

  get areAnswered(): boolean {
    return this.#unanswered.size === 0;
  }

  countsOf(id: string): { calls: number; results: number } {
    const counts = this.#counts.get(id) ?? { calls: 0, results: 0 };
    this.#counts.set(id, counts);
    return counts;
  }

  start(id: string, tool: string): void {
    // LangGraph's integration can send a call a second time, just before its result.
    if (this.#unanswered.has(id)) return;
    if (this.#unanswered.size >= LIMITS.unansweredCalls) {
      throw tooLarge(`${LIMITS.unansweredCalls} tool calls that have no result`);
    }
    this.#foreseen.delete(id);
    this.#unanswered.add(id);
    this.#drafts.set(id, { tool, text: "" });
    this.countsOf(id).calls += 1;
  }

  append(id: string, fragment: string): void {
    const draft = this.#drafts.get(id);
    if (!draft) return;
    this.#argumentsLength += fragment.length;
    if (this.#argumentsLength > LIMITS.replyLength) {
      throw tooLarge(`${formatBytes(LIMITS.replyLength)} of tool arguments`);
    }
    draft.text += fragment;
  }

  end(toolCallId: string): BackendEvent[] {
    const draft = this.#drafts.get(toolCallId);
    if (!draft) return [];
    this.#drafts.delete(toolCallId);
    // Broken arguments do not make it `rejected`: a framework may repair them and submit the call.
    const input = jsonIn(draft.text || "{}");
    return [{ type: "tool_call", tool: draft.tool, toolCallId, input, rejected: false }];
  }

  /** Chunks have no event that ends a call. */
  endAll(): BackendEvent[] {
    return [...this.#drafts.keys()].flatMap((id) => this.end(id));
  }

  answer(id: string, content: Content): BackendEvent[] {
    return this.#foreseen.delete(id) ? [] : this.#settle(id, content, false);
  }

  answerFromSnapshot(id: string, content: Content, failed: boolean): BackendEvent[] {
    this.#foreseen.add(id);
    return this.#settle(id, content, failed);
  }

  /** Once every call has its result, whatever comes next is the model's next step. */
  #settle(id: string, content: Content, failed: boolean): BackendEvent[] {
    const events = [...this.end(id), toResultEvent(id, content, failed)];
    this.#unanswered.delete(id);
    this.countsOf(id).results += 1;
    return this.areAnswered ? [...events, { type: "step_end" }] : events;
  }
}

function tooLarge(limit: string): CountersignError {
  return new CountersignError("too_large", `the backend's reply is past the limit of ${limit}`);
}
