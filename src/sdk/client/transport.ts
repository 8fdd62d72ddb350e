import type { ChatTransport, UIMessage, UIMessageChunk } from "ai";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { JsonObject } from "../../core/protocol/json.ts";
import type { Transcript } from "../../core/protocol/transcript.ts";
import { ChatProgress } from "./chat-progress.ts";
import { LiveConversation } from "./conversation.ts";
import { ConversationApi } from "./gateway.ts";
import { awaitsResult, doubtfulCalls, TranscriptPoller } from "./late-results.ts";
import { ReplyStream } from "./reply-stream.ts";
import type { Answer, ConversationOptions, Turn, Verdict } from "./types.ts";
import { hasDeferredWork } from "./ui-deferred.ts";
import { awaitsOutcome, outgoingIdOf, runToResume, withoutDropped } from "./ui-history.ts";

/** The options of `createChatTransport`. */
export interface ChatTransportOptions extends Omit<ConversationOptions, "threadId"> {
  /** Fields for the backend, beside those of each `sendMessage`. */
  body?: object | (() => object | undefined);
  /**
   * The messages that the chat starts with. If they were saved halfway through a reply, resuming
   * completes that reply, also when its run has ended meanwhile.
   */
  messages?: readonly UIMessage[];
}

/** An AI SDK transport that can answer approval requests. The chat's `id` is the `threadId`. */
export interface CountersignTransport<Message extends UIMessage = UIMessage>
  extends ChatTransport<Message> {
  /** Answers an approval request of a streaming reply, or a deferred one. The id is the part's `approval.id`. */
  answer(approvalId: string, answer: Answer): Promise<Verdict>;
  /** Drops the connections, and stops no run. The transport can be used again. */
  close(): void;
}

type Request<Method extends "sendMessages" | "reconnectToStream"> = Parameters<
  ChatTransport<UIMessage>[Method]
>[0];

/** A transport for the AI SDK's `useChat` and `Chat`. It is connected only while it has work. */
export function createChatTransport<Message extends UIMessage = UIMessage>(
  options: ChatTransportOptions,
): CountersignTransport<Message> {
  return new Transport(options);
}

export class Transport implements CountersignTransport {
  readonly resumeStreamIsReplay = true;
  readonly progress = new ChatProgress();
  /** Called when a message that was queued before a reload has a reply to resume. */
  onQueuedStart: (() => void) | undefined;
  /** Called when the gateway refuses a stop. The chat has stopped reading by then. */
  onStopError: ((error: Error) => void) | undefined;
  readonly #options: ChatTransportOptions;
  readonly #gateways = new Map<string, ConversationApi>();
  /** Each with its chat's id. */
  readonly #streams = new Map<ReplyStream, string>();
  #poller: TranscriptPoller | undefined;
  /** The chat that has deferred calls, if any, and the connection that follows them. */
  #deferred: { threadId: string; watcher?: LiveConversation } | undefined;
  #saved: readonly UIMessage[];
  #resumptions = 0;
  /** The resumption that has yet to find its run. */
  #seeking: ReplyStream | undefined;
  /** Settles when that resumption has read the transcript, or has failed to. */
  #sought: Promise<unknown> | undefined;

  constructor(options: ChatTransportOptions) {
    this.#options = options;
    this.#saved = options.messages ?? [];
  }

  async sendMessages(request: Request<"sendMessages">): Promise<ReadableStream<UIMessageChunk>> {
    const { chatId, trigger, messageId, abortSignal } = request;
    const last = request.messages.slice(-1);
    const { outbox } = this.progress.getSnapshot();
    const messages = [...withoutDropped(request.messages.slice(0, -1), outbox), ...last];
    abortSignal?.throwIfAborted();
    if (awaitsOutcome(messages)) {
      const message =
        "an answer does not travel in the history; give it to the transport's `answer`";
      throw new CountersignError("invalid_input", message);
    }
    const { body: common } = this.#options;
    const fields = { ...(typeof common === "function" ? common() : common), ...request.body };
    // The chat goes on changing `messages`, and a resend must say what the first sending did.
    const body: JsonObject = JSON.parse(
      JSON.stringify({ ...fields, messages, trigger, messageId }),
    );
    const continues = messages.at(-1)?.role === "assistant";
    this.#saved = [];

    const isNew = trigger === "submit-message" && last[0]?.role === "user";
    // A resumption would now hit this message's run.
    this.#seeking?.close();
    this.progress.forgetDropped();
    const { conversation, stream } = this.#open(chatId, ({ seq }) => seq);
    this.#takeOverStops(chatId, conversation);
    try {
      const id = conversation.post({
        body,
        id: isNew && last[0] ? outgoingIdOf(last[0]) : undefined,
      });
      conversation.onFrame((frame) => {
        const runId = frame.type === "accepted" && frame.id === id && frame.runId;
        if (runId) stream.follow(runId, continues);
      });
    } catch (error) {
      stream.close();
      throw error;
    }
    abortSignal?.addEventListener("abort", () => this.stop(chatId));
    return stream.chunks;
  }

  async reconnectToStream({
    chatId,
    abortSignal,
  }: Request<"reconnectToStream">): Promise<ReadableStream<UIMessageChunk> | null> {
    abortSignal?.throwIfAborted();
    const resumption = ++this.#resumptions;
    const found = Promise.withResolvers<boolean>();
    const { stream } = this.#open(chatId, (transcript) => {
      const run = runToResume(transcript, this.#saved);
      this.progress.read(transcript);
      if (awaitsResult(transcript)) this.#poll(chatId);
      this.#noteDeferred(chatId, this.progress.getSnapshot().turns);
      if (run) stream.follow(run.runId);
      found.resolve(run !== undefined);
      return run?.after ?? transcript.seq;
    });
    void stream.closed.then((error) => (error ? found.reject(error) : found.resolve(false)));
    this.#seeking = stream;
    this.#sought = found.promise.catch(() => {});
    const giveUp = (): void => stream.close();
    abortSignal?.addEventListener("abort", giveUp);
    const isFound = await found.promise;
    abortSignal?.removeEventListener("abort", giveUp);
    if (this.#seeking === stream) this.#seeking = undefined;
    if (!isFound) {
      stream.close();
      return null;
    }
    // The chat also aborts a resumption just before it starts the next, which must not stop the run.
    abortSignal?.addEventListener("abort", () =>
      queueMicrotask(() => (resumption === this.#resumptions ? this.stop(chatId) : stream.close())),
    );
    return stream.chunks;
  }

  answer = async (approvalId: string, answer: Answer): Promise<Verdict> => {
    // Saved messages show their buttons before the transcript has said which calls are deferred.
    if (this.#seeking && !this.findStreamShowing(approvalId)) await this.#sought;
    const stream = this.findStreamShowing(approvalId);
    if (stream) return stream.answer(approvalId, answer);
    const watcher = this.#watch();
    if (watcher) return watcher.answer(approvalId, answer).finally(() => this.#unwatchIfIdle());
    const message =
      "no reply that is being streamed has this approval request; resume the chat to see if it is still open";
    throw new CountersignError("not_found", message);
  };

  findStreamShowing(approvalId: string): ReplyStream | undefined {
    return [...this.#streams.keys()].findLast((stream) => stream.shows(approvalId));
  }

  close = (): void => {
    this.#poller?.stop();
    this.#unwatch();
    for (const stream of this.#streams.keys()) if (!stream.isStopping) stream.close();
  };

  /** The chat aborts only its latest request, but a stop is also for the messages before it. */
  stop(chatId: string): void {
    for (const stream of this.#streamsOf(chatId)) if (stream !== this.#seeking) stream.stop();
  }

  #streamsOf(chatId: string): ReplyStream[] {
    return [...this.#streams].flatMap(([stream, id]) => (id === chatId ? [stream] : []));
  }

  /** Only the hook can show what this reads. */
  #poll(threadId: string): void {
    if (!this.progress.hasSubscribers) return;
    this.#poller ??= new TranscriptPoller(this.#gatewayOf(threadId), (transcript) => {
      if (this.progress.read(transcript) && this.#streams.size === 0) this.onQueuedStart?.();
    });
    this.#poller.start();
  }

  #noteDeferred(threadId: string, turns: readonly Turn[]): void {
    if (!hasDeferredWork(turns)) return;
    if (this.#deferred?.threadId !== threadId) this.#unwatch();
    this.#deferred = { ...this.#deferred, threadId };
    if (this.progress.hasSubscribers) this.#watch();
  }

  /** An idle socket costs the gateway nothing, where polling would keep its object awake. */
  #watch(): LiveConversation | undefined {
    const deferred = this.#deferred;
    if (!deferred || deferred.watcher) return deferred?.watcher;
    const { pingIntervalMs } = this.#options;
    const watcher = new LiveConversation(this.#gatewayOf(deferred.threadId), { pingIntervalMs });
    deferred.watcher = watcher;
    watcher.subscribe(() => {
      if (this.#deferred?.watcher !== watcher) return;
      this.progress.watch(watcher.getSnapshot());
      this.#unwatchIfIdle();
    });
    return watcher;
  }

  #unwatchIfIdle(): void {
    const { status, turns = [], answers = [] } = this.#deferred?.watcher?.getSnapshot() ?? {};
    const isNeeded = answers.length > 0 || (this.progress.hasSubscribers && hasDeferredWork(turns));
    if (status === "failed" || (status === "open" && !isNeeded)) this.#unwatch();
  }

  #unwatch(): void {
    const { threadId, watcher } = this.#deferred ?? {};
    if (threadId === undefined || !watcher) return;
    this.#deferred = { threadId };
    watcher.close();
    this.progress.watch(undefined);
  }

  #gatewayOf(threadId: string): ConversationApi {
    const gateway =
      this.#gateways.get(threadId) ?? new ConversationApi({ ...this.#options, threadId });
    this.#gateways.set(threadId, gateway);
    return gateway;
  }

  #open(
    threadId: string,
    replayAfter: (transcript: Transcript) => number,
  ): { conversation: LiveConversation; stream: ReplyStream } {
    const gateway = this.#gatewayOf(threadId);
    const { pingIntervalMs } = this.#options;
    const conversation = new LiveConversation(gateway, { pingIntervalMs, replayAfter });
    // Ahead of the stream, which may close the conversation on the same change.
    conversation.subscribe(() => this.progress.update(stream, conversation.getSnapshot()));
    const stream: ReplyStream = new ReplyStream(conversation);
    this.#streams.set(stream, threadId);
    void stream.closed.then((error) => this.#end(stream, threadId, error));
    return { conversation, stream };
  }

  /** A stop that is not confirmed could hit the next message's run, so it goes ahead of that message. */
  #takeOverStops(chatId: string, conversation: LiveConversation): void {
    const stopping = this.#streamsOf(chatId).filter(({ snapshot }) => snapshot.isStopping);
    const messageIds = stopping.flatMap(({ snapshot }) => snapshot.outbox.map(({ id }) => id));
    for (const stream of stopping) stream.close();
    if (stopping.length > 0) conversation.stopAndDrop(messageIds);
  }

  #end(stream: ReplyStream, threadId: string, error: Error | undefined): void {
    const { isStopping, snapshot } = stream;
    this.#streams.delete(stream);
    this.progress.end(stream, isStopping);
    if (isStopping && error) this.onStopError?.(error);
    const isInDoubt =
      snapshot.turns.some((turn) => doubtfulCalls(turn).length > 0) ||
      this.progress.getSnapshot().outbox.some(({ state }) => state === "accepted");
    if (isStopping || isInDoubt) this.#poll(threadId);
    this.#noteDeferred(threadId, snapshot.turns);
  }
}
