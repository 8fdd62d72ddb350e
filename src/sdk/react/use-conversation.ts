import {
  type RefObject,
  useEffect,
  useInsertionEffect,
  useMemo,
  useRef,
  useSyncExternalStore,
} from "react";
import { openConversation } from "../client/conversation.ts";
import { EMPTY } from "../client/snapshot.ts";
import type { Conversation, ConversationOptions, ConversationSnapshot } from "../client/types.ts";

type Actions = Pick<
  Conversation,
  "send" | "discard" | "answer" | "stop" | "loadEarlier" | "reconnect"
>;

/** What `useConversation` returns: the conversation's state and its actions. */
export type ConversationHelpers = ConversationSnapshot & Actions;
/** What `useApprovals` returns: the pending approval requests, and the way to answer them. */
export type Approvals = Pick<ConversationHelpers, "pending" | "answer" | "status" | "error">;

interface SnapshotStore extends Pick<Conversation, "subscribe" | "getSnapshot"> {
  actions: Actions;
}

/** Follows a conversation while the component is mounted. */
export function useConversation(options: ConversationOptions): ConversationHelpers {
  const { agent, threadId, token, pingIntervalMs } = options;
  const url = String(options.url);
  const latest = useLatest(options);
  const store = useMemo(
    () => createStore({ url, agent, threadId, pingIntervalMs, token: latestToken(latest) }),
    [url, agent, threadId, pingIntervalMs, latest],
  );
  const snapshot = useSyncExternalStore(store.subscribe, store.getSnapshot, () => EMPTY);

  // A new token may be what a refused connection lacked. A function is new on every render.
  const fixedToken = typeof token === "string" ? token : undefined;
  useEffect(() => {
    if (fixedToken && store.getSnapshot().status === "failed") store.actions.reconnect();
  }, [fixedToken, store]);

  return useMemo(() => ({ ...snapshot, ...store.actions }), [snapshot, store]);
}

/** A conversation's pending approval requests, for an app that keeps its own chat transport. */
export function useApprovals(options: ConversationOptions): Approvals {
  const { pending, answer, status, error } = useConversation(options);
  return useMemo(() => ({ pending, answer, status, error }), [pending, answer, status, error]);
}

/** It connects when first needed, so a render that React throws away costs nothing. */
function createStore(options: ConversationOptions): SnapshotStore {
  let conversation: Conversation | undefined;
  let subscribers = 0;

  function open(): Conversation {
    if (!conversation) closeIfUnused();
    conversation ??= openConversation(options);
    return conversation;
  }

  // Not at once: StrictMode subscribes again straight away, and a gap could deny a parked call.
  function closeIfUnused(): void {
    setTimeout(() => {
      if (subscribers > 0) return;
      conversation?.close();
      conversation = undefined;
    });
  }

  return {
    getSnapshot: () => conversation?.getSnapshot() ?? EMPTY,
    subscribe(listener) {
      const unsubscribe = open().subscribe(listener);
      subscribers += 1;
      return () => {
        unsubscribe();
        subscribers -= 1;
        closeIfUnused();
      };
    },
    actions: {
      send: (text) => open().send(text),
      discard: (id) => open().discard(id),
      answer: (authorizationId, answer) => open().answer(authorizationId, answer),
      stop: () => open().stop(),
      loadEarlier: () => open().loadEarlier(),
      reconnect: () => open().reconnect(),
    },
  };
}

type Token = ConversationOptions["token"];

/** The value of the last render, for an object that outlives renders. It is set before any effect. */
export function useLatest<Value>(value: Value): RefObject<Value> {
  const latest = useRef(value);
  useInsertionEffect(() => {
    latest.current = value;
  });
  return latest;
}

/** Asks whichever `token` was last rendered, so that a new token needs no new connection. */
export function latestToken(latest: RefObject<{ token: Token }>): Token {
  return () => {
    const { token } = latest.current;
    return typeof token === "function" ? token() : token;
  };
}
