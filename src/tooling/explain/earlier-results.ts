import { type History, mergeHistories, NO_HISTORY } from "../../core/approvals/evaluate.ts";
import {
  MemoryResultStore,
  noteEnding,
  noteRelease,
  overflowOf,
} from "../../core/facts/results.ts";
import type { Tool } from "../../core/policy/agent.ts";
import type { CompiledBundle } from "../../core/policy/compile.ts";
import type { Json } from "../../core/protocol/json.ts";
import { redactOutput } from "../../core/protocol/redact.ts";

/** What an imagined conversation keeps of its calls, by the gateway's own rules and limits. */
export class EarlierResults {
  readonly store = new MemoryResultStore();
  history: History = NO_HISTORY;
  readonly #bundle: CompiledBundle;
  #count = 0;

  constructor(bundle: CompiledBundle) {
    this.#bundle = bundle;
  }

  /** Returns the function that reports the call's result. */
  release(
    { id: toolId, untrusted, listing: { name, effect } }: Tool,
    input: Json,
    releasedAt: number,
    redact: readonly string[],
  ): (output: Json, isError: boolean) => void {
    this.history = mergeHistories(this.history, { untrusted, tools: [toolId] });
    const callId = `call_${++this.#count}`;
    const kind = { isRead: effect === "read", isSource: this.#bundle.factSources.has(toolId) };
    noteRelease(this.store, { ...kind, callId, runId: "", tool: name, toolId, input, releasedAt });
    this.#forgetOverflow();
    return (output, failed) => {
      noteEnding(this.store, callId, { failed, output: redactOutput(output, redact) });
      this.#forgetOverflow();
    };
  }

  #forgetOverflow(): void {
    for (const call of overflowOf(this.store)) this.store.delete(call);
  }
}
