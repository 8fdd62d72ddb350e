import type { DenialCode } from "../../core/protocol/decision.ts";
import type { CountersignError } from "../../core/protocol/errors.ts";
import type {
  AnswerBody,
  ApprovalRequestFrame,
  RunErrorCode,
  ServerFrame,
} from "../../core/protocol/frames.ts";
import type { Json } from "../../core/protocol/json.ts";
import type { DeferredState } from "../../core/protocol/transcript.ts";

/** Which conversation to open, and as whom. */
export interface ConversationOptions {
  /** The gateway's address: `https://gateway.example.com`. */
  url: string | URL;
  /** Default: the bundle's `defaultAgent`, or its only agent. */
  agent?: string;
  /** The app's own id for the conversation. It need only be unique for this user and agent. */
  threadId: string;
  /** The user's JWT. A function is asked again before its token expires. */
  token: string | (() => string | Promise<string>);
  /** How long the connection may be silent before it is pinged. Default: 20,000. */
  pingIntervalMs?: number;
}

/** A live conversation. Its functions need no `this`, so they can be passed around. */
export interface Conversation {
  /** Sends a message exactly once, now or when the connection is back. `outbox` shows what became of it. */
  send(text: string): void;
  /** Takes a message out of `outbox`. One that the gateway already has is not recalled. */
  discard(id: string): void;
  /**
   * Resolves with what became of the call, or rejects if the gateway refuses this answer. After a
   * rejection with the code `unavailable`, the answer may have been taken. A denial withdraws a
   * deferred call, also one that is `approved`.
   */
  answer(authorizationId: string, answer: Answer): Promise<Verdict>;
  /** Ends the runs, and drops every message so far that has not started one. */
  stop(): void;
  /** Puts the previous page of the transcript in front of `turns`. */
  loadEarlier(): Promise<void>;
  /** Tries again now, also after `failed`. Does nothing while the connection is open. */
  reconnect(): void;
  close(): void;
  /** Hears each frame once, after the snapshot has taken it in. Returns the way to stop. */
  onFrame(listener: (frame: ServerFrame) => void): () => void;
  subscribe(listener: () => void): () => void;
  getSnapshot(): ConversationSnapshot;
}

export type ConnectionStatus = "connecting" | "open" | "reconnecting" | "failed" | "closed";

/** A conversation's state at one moment. Each change gives a new object. */
export interface ConversationSnapshot {
  readonly status: ConnectionStatus;
  /** Why the connection is not open, or else the last refusal that belongs to no message or answer. */
  readonly error: CountersignError | undefined;
  readonly turns: readonly Turn[];
  /** There are turns older than `turns`. */
  readonly hasEarlier: boolean;
  readonly pending: readonly PendingQuestion[];
  /** Messages that have not started a turn yet. */
  readonly outbox: readonly OutgoingMessage[];
  /** This client's answers whose calls have no outcome yet. */
  readonly answers: readonly OutgoingAnswer[];
  /** The gateway has yet to confirm a stop. */
  readonly isStopping: boolean;
}

/** One run of the agent, with the message that started it and the calls of its delegates. */
export interface Turn {
  readonly runId: string;
  /** Absent in an attached run, whose messages do not pass through the gateway. */
  readonly prompt?: string;
  /** It was opened to run a deferred call that has been approved, so it has no `prompt`. */
  readonly resumed?: true;
  readonly parts: readonly (TextPart | CallPart)[];
  readonly state: "running" | "done" | "stopped" | "failed";
  readonly error?: { readonly code: RunErrorCode; readonly message: string };
}

/** What the agent wrote in one step of a turn. */
export interface TextPart {
  readonly type: "text";
  readonly iteration: number;
  readonly text: string;
}

/** One tool call of a turn, with its decision and result once they are known. */
export interface CallPart {
  readonly type: "call";
  readonly tool: string;
  /** Not unique: models reuse ids. */
  readonly toolCallId: string;
  readonly input: Json;
  /** Set if a delegate made the call: its name, and its own run. */
  readonly agent?: string;
  readonly childRunId?: string;
  /** A person changed the arguments. `input` is what ran. */
  readonly edited?: true;
  /** Set if a person was asked. */
  readonly authorizationId?: string;
  /**
   * Its turn went on without the answer, and this is what has become of it. Once `released`, its
   * result is on a later part with the same `authorizationId`.
   */
  readonly deferred?: DeferredState;
  /** Set once a call that was held is settled, and for every denied call. */
  readonly verdict?: Verdict;
  /**
   * If the run has ended without it, the call may have run, and a late result may still come.
   * `truncated`: only the start of the output's JSON text.
   */
  readonly result?: { readonly output: Json; readonly isError: boolean; readonly truncated?: true };
}

/** What became of a call, or of an answer to its approval request. */
export interface Verdict {
  readonly allowed: boolean;
  /** The answer counts, but the call still waits: for other people, under a new request, or to be claimed. */
  readonly waiting?: true;
  readonly code?: DenialCode;
  readonly reason?: string;
}

/** A person's answer to an approval request. */
export type Answer = Omit<AnswerBody, "authorizationId">;

/** An approval request that waits for an answer. */
export interface PendingQuestion extends Readonly<ApprovalRequestFrame> {
  /** When it expires by this device's `Date.now()`, which holds even if that clock is wrong. */
  readonly deadline: number;
}

/** An answer of this client whose call has no outcome yet. */
export interface OutgoingAnswer {
  readonly authorizationId: string;
  readonly allow: boolean;
  /** `unconfirmed`: it was sent, and the connection failed before the gateway replied. */
  readonly state: "queued" | "sent" | "unconfirmed" | "accepted";
}

/** A message that has not started a turn yet. */
export type OutgoingMessage = {
  readonly id: string;
  readonly text: string;
  /** It was read from the transcript, which has only the start of its text. */
  readonly truncated?: true;
} & (
  | { readonly state: "queued" | "sent" }
  /** The gateway has it, and it starts this run. `waiting`: once the run under way has ended. */
  | { readonly state: "accepted"; readonly runId: string; readonly waiting?: true }
  /** The code `conflict` says that a stop dropped it. */
  | { readonly state: "refused"; readonly error: CountersignError }
);
