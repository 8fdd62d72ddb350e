import { CountersignError, unavailable } from "../../core/protocol/errors.ts";
import type {
  Message,
  ReadyFrame,
  RefusalFrame,
  RunFrame,
  ServerFrame,
} from "../../core/protocol/frames.ts";
import type { Transcript } from "../../core/protocol/transcript.ts";
import { Answers } from "./answers.ts";
import { ConversationApi } from "./gateway.ts";
import { awaitsResult, doubtfulCalls, TranscriptPoller, withResults } from "./late-results.ts";
import { MessageOutbox } from "./outbox.ts";
import {
  EMPTY,
  listen,
  notify,
  withFrame,
  withPendingAfter,
  withPrompts,
  withReady,
  withStartedMessages,
} from "./snapshot.ts";
import { ConversationSocket } from "./socket.ts";
import { endsTurn, prependPage, turnIdOf } from "./turns.ts";
import type {
  Answer,
  Conversation,
  ConversationOptions,
  ConversationSnapshot,
  Verdict,
} from "./types.ts";

/**
 * Loads a conversation, and follows it until `close()`.
 * @example
 * ```ts
 * import { openConversation } from "countersign/client";
 *
 * const url = "https://gateway.example.com";
 * const conversation = openConversation({ url, threadId: "t1", token: "<the user's JWT>" });
 * conversation.subscribe(() => console.log(conversation.getSnapshot().pending));
 * conversation.send("Refund order A1");
 * ```
 */
export function openConversation(options: ConversationOptions): Conversation {
  return new LiveConversation(new ConversationApi(options), options);
}

export interface LiveOptions extends Pick<ConversationOptions, "pingIntervalMs"> {
  /** Picks the `seq` after which to be sent frames again. `turns` then holds only what they tell. */
  replayAfter?(transcript: Transcript): number;
}

export class LiveConversation implements Conversation {
  readonly #gateway: ConversationApi;
  readonly #socket: ConversationSocket;
  readonly #answers: Answers;
  readonly #outbox: MessageOutbox;
  readonly #poller: TranscriptPoller;
  readonly #replayAfter: LiveOptions["replayAfter"];
  readonly #subscribers = new Set<() => void>();
  readonly #frameListeners = new Set<(frame: ServerFrame) => void>();
  #snapshot = EMPTY;
  /** The last frame that the snapshot reflects; undefined until the transcript is loaded. */
  #seq: number | undefined;
  #readySeq = 0;
  #earlier: number | undefined;

  constructor(gateway: ConversationApi, options: LiveOptions) {
    this.#gateway = gateway;
    this.#replayAfter = options.replayAfter;
    this.#socket = new ConversationSocket({
      tokens: this.#gateway.tokens,
      pingIntervalMs: options.pingIntervalMs,
      prepare: () => this.#catchUp(),
      onFrame: (frame) => this.#receive(frame),
      onDown: (error) => {
        this.#answers.markUnconfirmed();
        this.#update({ status: "reconnecting", error });
      },
      onRefused: (error) => {
        this.#answers.abandon(error);
        this.#update({ status: "failed", error });
      },
    });
    this.#answers = new Answers(this.#socket, (answers) => this.#update({ answers }));
    this.#poller = new TranscriptPoller(gateway, (transcript) => this.#takeIn(transcript));
    this.#outbox = new MessageOutbox(this.#socket, {
      get: () => this.#snapshot.outbox,
      set: (change) => this.#update(withStartedMessages({ ...this.#snapshot, ...change })),
    });
    // Only browsers say when the network is back.
    globalThis.addEventListener?.("online", this.reconnect);
  }

  getSnapshot = (): ConversationSnapshot => this.#snapshot;
  subscribe = (listener: () => void): (() => void) => listen(this.#subscribers, listener);
  onFrame = (listener: (frame: ServerFrame) => void): (() => void) =>
    listen(this.#frameListeners, listener);

  send = (text: string): void => void this.post({ text });

  /** Returns the id under which the message is in `outbox`. */
  post(message: Message): string {
    if (this.#snapshot.status === "closed") throw closedError();
    return this.#outbox.add(message);
  }

  discard = (id: string): void => this.#outbox.discard(id);

  answer = async (authorizationId: string, answer: Answer): Promise<Verdict> => {
    const { status, error, pending } = this.#snapshot;
    if (status === "closed" || status === "failed") throw error ?? closedError();
    return this.#answers.give(authorizationId, answer, pending);
  };

  stop = (): void => this.stopAndDrop([]);

  /** Stops, and also drops these messages of another connection if they are still on their way. */
  stopAndDrop(messageIds: string[]): void {
    this.#outbox.stop(messageIds);
  }

  loadEarlier = async (): Promise<void> => {
    const before = this.#earlier;
    if (before === undefined) return;
    const page = await this.#gateway.transcript(before);
    if (before !== this.#earlier) return;
    this.#earlier = page.earlier;
    const turns = prependPage(page, this.#snapshot.turns);
    this.#update({ turns, hasEarlier: page.earlier !== undefined });
  };

  reconnect = (): void => {
    const { status } = this.#snapshot;
    if (status !== "failed" && status !== "reconnecting") return;
    this.#update({ status: "reconnecting", error: undefined });
    this.#socket.reconnect();
  };

  close = (): void => {
    globalThis.removeEventListener?.("online", this.reconnect);
    this.#socket.close();
    this.#poller.stop();
    this.#answers.abandon(closedError());
    this.#update({ status: "closed", error: undefined });
  };

  /** A browser is not told why an upgrade was refused, so every attempt starts over HTTP. */
  async #catchUp(): Promise<{ url: string; ticket: string }> {
    const transcript = await this.#gateway.transcript();
    if (this.#seq === undefined || transcript.seq < this.#seq) {
      if (this.#seq !== undefined) this.#forget();
      this.#seq = this.#replayAfter?.(transcript) ?? transcript.seq;
      this.#earlier = transcript.earlier;
      const turns = this.#replayAfter ? [] : prependPage(transcript, []);
      this.#update({ turns, pending: [], hasEarlier: transcript.earlier !== undefined });
    }
    const url = this.#gateway.socketUrl(this.#seq);
    if (this.#snapshot.status === "closed") throw closedError();
    if (!this.#replayAfter) {
      this.#takeIn(transcript);
      if (awaitsResult(transcript)) this.#poller.start();
    }
    return { url, ticket: await this.#gateway.ticket() };
  }

  /** Takes what frames do not tell: other clients' messages, and late results. */
  #takeIn(transcript: Transcript): void {
    const snapshot = withPrompts(this.#snapshot, transcript);
    const turns = withResults(snapshot.turns, transcript);
    if (turns !== this.#snapshot.turns) this.#update({ turns });
    this.#outbox.merge(transcript.queued);
  }

  #forget(): void {
    this.#seq = undefined;
    this.#answers.clear(new CountersignError("not_found", "the conversation was erased"));
  }

  #receive(frame: ServerFrame): void {
    if (frame.type === "ready") this.#ready(frame);
    else if (frame.type === "accepted" && this.#outbox.has(frame.id)) this.#outbox.accept(frame);
    else if (frame.type === "accepted") this.#answers.accept(frame);
    else if (!("seq" in frame)) this.#refused(frame);
    else if (frame.seq > (this.#seq ?? Number.POSITIVE_INFINITY)) this.#advance(frame);
    else return;
    notify(this.#frameListeners, frame);
  }

  #ready(frame: ReadyFrame): void {
    if (frame.seq < (this.#seq ?? 0)) {
      this.#forget();
      this.#socket.reconnect();
      return;
    }
    this.#readySeq = frame.seq;
    const { status, error, pending } = withReady(this.#snapshot, frame, Date.now());
    this.#outbox.resendStop();
    // Answers go before messages, since a message denies whatever is parked.
    this.#answers.resend(pending);
    this.#update({ status, error, pending });
    this.#outbox.resend("queued", "sent", "accepted");
  }

  #advance(frame: RunFrame): void {
    this.#seq = frame.seq;
    const isLive = frame.seq > this.#readySeq;
    let snapshot = withFrame(this.#snapshot, frame);
    const isNewTurn = snapshot.turns.length > this.#snapshot.turns.length;
    if (isLive) snapshot = withPendingAfter(snapshot, frame, Date.now());
    if (isNewTurn) snapshot = withStartedMessages({ ...snapshot, error: undefined });
    this.#update(snapshot);
    this.#answers.settle(frame, snapshot);
    // A stop drops the messages that were queued behind the run. Asking again finds out which.
    if (isLive && endsTurn(frame) && !snapshot.isStopping) this.#outbox.resend("accepted");
    if (this.#replayAfter) return;
    const turn = snapshot.turns.findLast(({ runId }) => runId === turnIdOf(frame));
    const lacksPrompt = isLive && isNewTurn && turn?.prompt === undefined;
    const isInDoubt =
      turn && endsTurn(frame) && (this.#outbox.hasOthersWaiting || doubtfulCalls(turn).length > 0);
    if (lacksPrompt || isInDoubt) this.#poller.start();
  }

  #refused({ code, message, id }: RefusalFrame): void {
    const error = new CountersignError(code, message);
    if (id !== undefined && !this.#outbox.has(id)) {
      void this.#answers.refuse(id, error);
    } else if (id !== undefined) {
      void this.#outbox.refuse(id, error);
    } else {
      this.#update({ error });
      if (code === "unauthorized" && this.#socket.lastSent !== "auth") void this.#socket.renew();
    }
  }

  #update(change: Partial<ConversationSnapshot>): void {
    if (change === this.#snapshot || this.#snapshot.status === "closed") return;
    this.#snapshot = { ...this.#snapshot, ...change };
    notify(this.#subscribers, undefined);
  }
}

function closedError(): CountersignError {
  return unavailable("this conversation's client was closed");
}
