import type { Transcript } from "../../core/protocol/transcript.ts";
import { isDropped, toOutgoing } from "./outbox.ts";
import { listen, notify } from "./snapshot.ts";
import { prependPage } from "./turns.ts";
import type { ConversationSnapshot, OutgoingMessage } from "./types.ts";

export type ChatSnapshot = Pick<
  ConversationSnapshot,
  "outbox" | "answers" | "isStopping" | "turns" | "pending"
>;

export const NO_PROGRESS: ChatSnapshot = {
  outbox: [],
  answers: [],
  isStopping: false,
  turns: [],
  pending: [],
};

/**
 * What the AI SDK's messages cannot hold: how far each message, answer and stop has got. `turns` is
 * the transcript as last read, since a chat reads no more of a reply once it is stopped.
 */
export class ChatProgress {
  readonly #subscribers = new Set<() => void>();
  /** The snapshot of each reply's connection. */
  readonly #live = new Map<object, ConversationSnapshot>();
  /** Messages that no connection is sending: dropped ones, and those queued before a reload. */
  #others: readonly OutgoingMessage[] = [];
  /** Messages that this chat has sent. Their state here may be newer than in a transcript. */
  readonly #sent = new Set<string>();
  /** The snapshot of the connection that follows deferred calls. It is newer than any transcript. */
  #watched: ConversationSnapshot | undefined;
  #snapshot = NO_PROGRESS;

  getSnapshot = (): ChatSnapshot => this.#snapshot;
  subscribe = (listener: () => void): (() => void) => listen(this.#subscribers, listener);

  get hasSubscribers(): boolean {
    return this.#subscribers.size > 0;
  }

  update(reply: object, next: ConversationSnapshot): void {
    const last = this.#live.get(reply);
    this.#live.set(reply, next);
    for (const { id } of next.outbox) this.#sent.add(id);
    const isSame =
      last?.outbox === next.outbox &&
      last.answers === next.answers &&
      last.isStopping === next.isStopping;
    if (!isSame) this.#publish();
  }

  /** Undefined once that connection is closed. */
  watch(next: ConversationSnapshot | undefined): void {
    this.#watched = next;
    this.#publish();
  }

  /** Its message stays listed if this chat's own stop dropped it. Any other refusal is an error. */
  end(reply: object, wasStopped: boolean): void {
    const outbox = this.#live.get(reply)?.outbox ?? [];
    this.#live.delete(reply);
    if (wasStopped) this.#others = [...this.#others, ...outbox.filter(isDropped)];
    for (const { id, state } of outbox) if (state !== "refused") this.#sent.delete(id);
    this.#publish();
  }

  /** Returns whether a message that was queued before a reload has started its run. */
  read(transcript: Transcript): boolean {
    const hasStarted = this.#others.some(
      (it) => it.state === "accepted" && transcript.runs.some(({ runId }) => runId === it.runId),
    );
    const queued = (transcript.queued ?? []).filter(({ id }) => !this.#sent.has(id));
    this.#others = [
      ...queued.map(toOutgoing),
      ...this.#others.filter(({ id }) => this.#sent.has(id)),
    ];
    this.#publish(prependPage(transcript, []));
    return hasStarted;
  }

  forgetDropped(): void {
    for (const { id } of this.#others.filter(isDropped)) this.#sent.add(id);
    this.#others = this.#others.filter((message) => !isDropped(message));
  }

  #publish(turns = this.#snapshot.turns): void {
    const live = [...this.#live.values()];
    this.#snapshot = {
      outbox: [...this.#others, ...live.flatMap(shownOutbox)],
      answers: [...live.flatMap(({ answers }) => answers), ...(this.#watched?.answers ?? [])],
      isStopping: live.some(({ isStopping }) => isStopping),
      turns: this.#watched?.turns.length ? this.#watched.turns : turns,
      pending: this.#watched?.pending ?? [],
    };
    notify(this.#subscribers, undefined);
  }
}

function shownOutbox({ outbox, isStopping }: ConversationSnapshot): readonly OutgoingMessage[] {
  return isStopping ? outbox : outbox.filter(({ state }) => state !== "refused");
}
