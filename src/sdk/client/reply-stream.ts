import type { UIMessageChunk } from "ai";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { RunFrame, ServerFrame } from "../../core/protocol/frames.ts";
import type { LiveConversation } from "./conversation.ts";
import { endsTurn, turnIdOf } from "./turns.ts";
import type { Answer, ConversationSnapshot, PendingQuestion, Verdict } from "./types.ts";
import { UiReply } from "./ui-reply.ts";

/** How long a call waits for the backend's stream to show it. A proxy may be buffering that stream. */
const HOLD_MS = 500;

/** One reply as a stream of chunks. It owns its connection, which lasts as long as the reply. */
export class ReplyStream {
  readonly chunks: ReadableStream<UIMessageChunk>;
  readonly #conversation: LiveConversation;
  readonly #closed = Promise.withResolvers<Error | undefined>();
  /** Absent once nobody reads. */
  #reader: ReadableStreamDefaultController<UIMessageChunk> | undefined;
  #run: { id: string; reply: UiReply; hasBegun: boolean } | undefined;
  /** After a reconnect, a run's frames are replayed before its message is acknowledged. */
  readonly #early: RunFrame[] = [];
  readonly #answered = new Set<string>();
  #hold: ReturnType<typeof setTimeout> | undefined;
  #isStopping = false;

  constructor(conversation: LiveConversation) {
    this.#conversation = conversation;
    this.chunks = new ReadableStream({
      start: (controller) => {
        this.#reader = controller;
      },
      cancel: () => {
        this.#reader = undefined;
        // An abort cancels the stream too, and `stop` must run first.
        setTimeout(() => this.#isStopping || this.close());
      },
    });
    conversation.onFrame((frame) => this.#receive(frame));
    conversation.subscribe(() => this.#watch());
  }

  /** Says which run this is the reply of. `continues`: it adds to the chat's last message. */
  follow(runId: string, continues = false): void {
    if (this.#run) return;
    const sink = {
      write: (chunk: UIMessageChunk) => this.#reader?.enqueue(chunk),
      findPending: (id: string) => this.findPending(id),
    };
    this.#run = {
      id: runId,
      reply: new UiReply(sink, continues ? undefined : runId),
      hasBegun: false,
    };
    for (const frame of this.#early.splice(0)) this.#receive(frame);
  }

  findPending(id: string): PendingQuestion | undefined {
    return this.#conversation.getSnapshot().pending.find((open) => open.authorizationId === id);
  }

  shows(authorizationId: string): boolean {
    return this.#run?.reply.findAsked(authorizationId) !== undefined;
  }

  async answer(authorizationId: string, answer: Answer): Promise<Verdict> {
    const isFirst = !this.#answered.has(authorizationId);
    this.#answered.add(authorizationId);
    try {
      return await this.#conversation.answer(authorizationId, answer);
    } catch (error) {
      if (isFirst && !this.snapshot.answers.some((it) => it.authorizationId === authorizationId)) {
        // The page already shows the call as answered.
        this.#answered.delete(authorizationId);
        this.#run?.reply.findAsked(authorizationId)?.askAgain();
      }
      throw error;
    }
  }

  /** Ends the run, as soon as the gateway can be told, and stays connected until it confirms. */
  stop(): void {
    if (this.#isStopping || this.snapshot.status === "closed") return;
    this.#detach();
    this.#isStopping = true;
    this.#conversation.stop();
  }

  get snapshot(): ConversationSnapshot {
    return this.#conversation.getSnapshot();
  }

  /** Resolves when its connection is gone, with the error if there was one. */
  get closed(): Promise<Error | undefined> {
    return this.#closed.promise;
  }

  get isStopping(): boolean {
    return this.#isStopping;
  }

  /** Disconnects, and lets the run go on. */
  close(): void {
    clearTimeout(this.#hold);
    this.#detach();
    this.#conversation.close();
    this.#closed.resolve(undefined);
  }

  #receive(frame: ServerFrame): void {
    if (frame.type === "ready" || !("seq" in frame)) return;
    const run = this.#run;
    if (!run) this.#early.push(frame);
    if (run?.id !== turnIdOf(frame)) return;
    const { reply } = run;
    run.hasBegun = true;
    reply.take(frame);
    if (frame.type === "approval" && !this.#answered.has(frame.authorizationId)) {
      reply.findAsked(frame.authorizationId)?.askAgain();
    }
    if (endsTurn(frame)) {
      if (!this.#isStopping) this.close();
    } else if (!reply.isHolding) {
      clearTimeout(this.#hold);
      this.#hold = undefined;
    } else {
      this.#hold ??= setTimeout(() => {
        this.#hold = undefined;
        reply.showHeld();
      }, HOLD_MS);
    }
  }

  #watch(): void {
    const { status, error, outbox, turns, isStopping } = this.snapshot;
    const [message] = outbox;
    if (status === "closed") return;
    if (this.#isStopping) {
      const isInDoubt =
        message?.state === "sent" || (message?.state === "accepted" && message.waiting);
      if (status === "failed") this.#fail(error);
      // The gateway may have refused the stop.
      else if (!isStopping && error) this.#fail(error);
      else if (!isStopping && !isInDoubt) this.close();
    } else if (status === "failed") {
      this.#fail(error);
    } else if (message?.state === "refused") {
      this.#fail(message.error);
    } else if (this.#run?.hasBegun && turns.length === 0) {
      this.#fail(new CountersignError("not_found", "the conversation was erased"));
    }
  }

  #fail(error: Error | undefined): void {
    this.#closed.resolve(error);
    this.#reader?.error(error);
    this.#reader = undefined;
    this.close();
  }

  #detach(): void {
    this.#reader?.close();
    this.#reader = undefined;
  }
}
