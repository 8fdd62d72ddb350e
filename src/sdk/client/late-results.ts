/** A result that is reported after its run's end is not sent as a frame. Only the transcript has it. */
import type { ToolMessage, Transcript } from "../../core/protocol/transcript.ts";
import type { ConversationApi } from "./gateway.ts";
import { isUnreported, toCall, turnIdOf } from "./turns.ts";
import type { CallPart, Turn } from "./types.ts";

const FIRST_DELAY_MS = 250;
/** With the delay doubling, these span about four minutes. */
const MOST_READS = 11;

/** Reads the transcript, and again with a growing delay while a late result may come. */
export class TranscriptPoller {
  readonly #gateway: ConversationApi;
  readonly #onRead: (transcript: Transcript) => void;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #round = 0;

  constructor(gateway: ConversationApi, onRead: (transcript: Transcript) => void) {
    this.#gateway = gateway;
    this.#onRead = onRead;
  }

  start(): void {
    this.stop();
    void this.#read(this.#round, 1);
  }

  stop(): void {
    this.#round += 1;
    clearTimeout(this.#timer);
  }

  async #read(round: number, count: number): Promise<void> {
    const transcript = await this.#gateway.transcript().catch(() => undefined);
    if (round !== this.#round) return;
    if ((!transcript || awaitsResult(transcript)) && count < MOST_READS) {
      const delayMs = FIRST_DELAY_MS * 2 ** (count - 1);
      this.#timer = setTimeout(() => this.#read(round, count + 1), delayMs);
    }
    if (transcript) this.#onRead(transcript);
  }
}

/** Only the last two turns count, or one call that is never reported would be polled for ever. */
export function awaitsResult({ messages, runs }: Transcript): boolean {
  const latest = runs.filter(({ kind }) => kind !== "child").slice(-2);
  return messages.some(
    (it) =>
      it.role === "tool" && isUnreported(it) && latest.some((run) => run.runId === turnIdOf(it)),
  );
}

/** The calls of an ended turn whose frames gave no result, or may have given another call's. */
export function doubtfulCalls({ state, parts }: Turn): CallPart[] {
  if (state === "running") return [];
  const calls = parts.filter((part) => part.type === "call");
  const unasked = Map.groupBy(calls, (call) => (call.authorizationId ? call : nameOf(call)));
  return calls.filter(
    (call) => (!call.result && !call.deferred) || (unasked.get(nameOf(call))?.length ?? 0) > 1,
  );
}

export function withResults(turns: readonly Turn[], { messages }: Transcript): readonly Turn[] {
  const tools = messages.filter((message) => message.role === "tool");
  const byTurn = Map.groupBy(tools, turnIdOf);
  const next = turns.map((turn) => withResultsOfTurn(turn, byTurn.get(turn.runId) ?? []));
  return next.every((turn, index) => turn === turns[index]) ? turns : next;
}

function withResultsOfTurn(turn: Turn, messages: ToolMessage[]): Turn {
  const doubtful = doubtfulCalls(turn);
  if (doubtful.length === 0) return turn;
  const recorded = Map.groupBy(messages.map(toCall), keyOf);
  const parts = turn.parts.map((part) => {
    if (part.type === "text") return part;
    const known = recorded.get(keyOf(part))?.shift();
    const isNews = known && JSON.stringify(known.result) !== JSON.stringify(part.result);
    return isNews && doubtful.includes(part) ? known : part;
  });
  return parts.every((part, index) => part === turn.parts[index]) ? turn : { ...turn, parts };
}

function nameOf({ childRunId, tool, toolCallId }: CallPart): string {
  return JSON.stringify([childRunId, tool, toolCallId]);
}

function keyOf(call: CallPart): string {
  return call.authorizationId ?? nameOf(call) + JSON.stringify(call.input);
}
