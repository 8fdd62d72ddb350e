import {
  type UseChatHelpers as SdkHelpers,
  type UseChatOptions as SdkOptions,
  type UIMessage,
  useChat as useSdkChat,
} from "@ai-sdk/react";
import { useCallback, useEffect, useMemo, useSyncExternalStore } from "react";
import { misconfigured } from "../../core/protocol/errors.ts";
import { type ChatSnapshot, NO_PROGRESS } from "../client/chat-progress.ts";
import {
  type ChatTransportOptions,
  type CountersignTransport,
  Transport,
} from "../client/transport.ts";
import { withDeferred } from "../client/ui-deferred.ts";
import { awaitsOutcome, withOutcomes, withoutDropped } from "../client/ui-history.ts";
import { latestToken, useLatest } from "./use-conversation.ts";

type SdkInit<Message extends UIMessage> = Exclude<SdkOptions<Message>, { chat: unknown }>;

/** The AI SDK's options, with `gateway` in place of `transport`. */
export type UseChatOptions<Message extends UIMessage = UIMessage> = Omit<
  SdkInit<Message>,
  "transport"
> & {
  /** The gateway's address, the agent and the user's token. */
  gateway: Omit<ChatTransportOptions, "messages">;
};

/** The AI SDK's helpers, plus `answer` and the progress of messages, answers and a stop. */
export type UseChatHelpers<Message extends UIMessage = UIMessage> = SdkHelpers<Message> &
  Pick<CountersignTransport, "answer"> &
  Pick<ChatSnapshot, "outbox" | "answers" | "isStopping">;

/**
 * The AI SDK's `useChat`, through the gateway. `id` is the conversation's `threadId`.
 * @example
 * ```ts
 * import { useChat } from "countersign/react";
 *
 * const useSupportChat = (id: string, token: string) =>
 *   useChat({ id, gateway: { url: "https://gateway.example.com", token } });
 * ```
 */
export function useChat<Message extends UIMessage = UIMessage>(
  options: UseChatOptions<Message>,
): UseChatHelpers<Message> {
  const { gateway, sendAutomaticallyWhen, resume = true, ...rest } = options;
  const { agent, pingIntervalMs } = gateway;
  const url = String(gateway.url);
  const latest = useLatest({ ...gateway, onError: rest.onError });

  // As in the AI SDK's hook, `messages` is read once for each `id`.
  const transport = useMemo(() => {
    function body(): object | undefined {
      const { body } = latest.current;
      return typeof body === "function" ? body() : body;
    }
    const { messages } = rest;
    const token = latestToken(latest);
    return new Transport({ url, agent, pingIntervalMs, token, body, messages });
  }, [url, agent, pingIntervalMs, rest.id, latest]);

  // Ahead of the AI SDK's hook, whose own cleanup would stop the run and not merely leave it.
  useEffect(() => transport.close, [transport]);

  const chat = useSdkChat<Message>({
    ...rest,
    resume,
    transport,
    // An answer goes to the run that is waiting for it, so it must not start another.
    sendAutomaticallyWhen: ({ messages }) =>
      !awaitsOutcome(messages) && (sendAutomaticallyWhen?.({ messages }) ?? false),
  });

  const { addToolApprovalResponse: showResponse, stop: abort } = chat;
  if (!showResponse)
    throw misconfigured("useChat needs a newer `ai` than 5; upgrade it, or use useApprovals");
  const { id, messages, status, setMessages, resumeStream } = chat;
  const addToolApprovalResponse = useCallback<typeof showResponse>(
    async (response) => {
      const { id, approved: allow, reason: note } = response;
      // Not awaited: it queues behind `onToolCall`, which may itself be what is answering.
      // A deferred call's part changes only when the gateway says so.
      if (transport.findStreamShowing(id)) void showResponse(response);
      await transport.answer(id, { allow, note }).catch((error) => latest.current.onError?.(error));
    },
    [showResponse, transport, latest],
  );

  const stop = useCallback(async () => {
    transport.stop(id);
    await abort();
  }, [abort, transport, id]);

  useEffect(() => {
    transport.onQueuedStart = () => void resumeStream();
    transport.onStopError = (error) => latest.current.onError?.(error);
  }, [transport, resumeStream, latest]);

  // The AI SDK's hook reads nothing after an abort, so it is told here how things ended.
  const { subscribe, getSnapshot } = transport.progress;
  const { turns, pending, ...progress } = useSyncExternalStore(
    subscribe,
    getSnapshot,
    () => NO_PROGRESS,
  );
  const { outbox } = progress;
  useEffect(() => {
    function settle(shown: Message[]): Message[] {
      const settled = withOutcomes(withoutDropped(shown, outbox), turns);
      // The SDK writes a reply to the last message, so none may be added while one streams.
      const isBusy = status === "submitted" || status === "streaming";
      return isBusy ? settled : withDeferred(settled, { turns, pending });
    }
    if (settle(messages) !== messages) setMessages(settle);
  }, [messages, status, outbox, turns, pending, setMessages]);

  return { ...chat, ...progress, addToolApprovalResponse, stop, answer: transport.answer };
}
