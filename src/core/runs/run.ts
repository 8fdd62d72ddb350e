import type { CallRef } from "../approvals/call.ts";
import type { AuditSubject } from "../audit/event.ts";
import type { RunSettings } from "../policy/agent.ts";
import type { Denial } from "../protocol/decision.ts";
import type { FramePosition } from "../protocol/frames.ts";
import type { Identity } from "../protocol/identity.ts";
import type { JsonObject } from "../protocol/json.ts";

/** Whose conversation this is, as the Worker verified it. */
export interface Caller {
  identity: Identity;
  conversationId: string;
  agent: string;
  threadId: string;
  /** The address at which the gateway was reached, for links to it. */
  origin: string;
  /** The user's token. Kept only for a backend with `forwardAuthorization`. */
  token?: string;
}

/** A message that starts a relayed run, now or when its turn comes. */
export interface RelayedTurn {
  caller: Caller;
  text: string;
  /** What a standard client also sent: its history as `messages`, and other fields. */
  stock?: JsonObject;
  /** Set if the client named its message. The run's id is then chosen at once, to be told to it. */
  receipt?: MessageReceipt;
  settings: RunSettings;
  policyVersion: number;
}

/** What became of a message that its client named. */
export interface MessageReceipt {
  messageId: string;
  runId: string;
  dropped?: true;
}

export interface Run {
  id: string;
  kind: "relayed" | "attached" | "child";
  parent?: { id: string; rootId: string };
  conversationId: string;
  /** Runs opened by 0.1.0 have none, and never defer a call. */
  threadId?: string;
  origin: string;
  agent: string;
  identity: Identity;
  settings: RunSettings;
  /** Under `showMessage`: the start of the message that began it. */
  message?: string;
  /** The version that it was opened under. */
  policyVersion: number;
  /** A child has its parent's: to a client they are one turn. */
  openedAt: number;
  deadline: number;
  /** The conversation's last `seq` when it opened. */
  afterSeq: number;
  /** The tools that discovery has shown it. Absent until a guard has asked. */
  catalog?: string[];
  /** It is a router's, whose clients may call a tool without listing it first. */
  isRouter?: true;
  /** One of its calls has waited for other people, so the requester's leaving does not stop it. */
  outlivesConnection?: true;
  /** The deferred calls that it was opened to claim. */
  resumes?: CallRef[];
  ended: boolean;
  endedAt?: number;
  /** Set if a pause ended it: what its later calls are told. */
  denial?: Denial;
  /** The `seq` of the frame that ended it. */
  lastSeq?: number;
  /** Set if it ended before the result of some write came. That outcome is unknown from then on. */
  resultsDueAt?: number;
  /** When the last call that it deferred was settled. It is kept as if it had ended then. */
  settledAt?: number;
}

/** Whether anybody is connected to be asked. */
export type Presence = {
  /** When a socket last ended without a close frame, or was closed in order to reconnect. */
  droppedAt?: number;
} & ({ is: "connected" } | { is: "alone"; since: number; leastGraceMs: number });

/** Who acts in a conversation, and under which version of the policy. */
export type ConversationActor = Pick<
  Run,
  "identity" | "conversationId" | "agent" | "policyVersion"
>;

type ActorSubject = Omit<AuditSubject, "action" | "resource">;

export function actorSubject(actor: ConversationActor): ActorSubject {
  const { identity: who, conversationId, agent, policyVersion } = actor;
  return { who, conversationId, agent, policyVersion };
}

export function runSubject(run: Run): ActorSubject {
  return { ...actorSubject(run), runId: run.id };
}

/** What marks a frame as a delegate's. */
export function lineageOf({ agent, parent }: Run): Pick<FramePosition, "agent" | "rootRunId"> {
  return parent ? { agent, rootRunId: parent.rootId } : {};
}

/** A connection whose token has expired hears only the rest of the runs that were open before then. */
export function mayHear({ ended, openedAt }: Run, tokenExpiresAt: number, now: number): boolean {
  return (ended ? now : openedAt) < tokenExpiresAt;
}

export function hasDiscovered({ catalog, isRouter }: Run, tool: string): boolean {
  return isRouter ?? catalog?.includes(tool) ?? false;
}

export function rootIdOf({ id, parent }: Run): string {
  return parent?.rootId ?? id;
}
