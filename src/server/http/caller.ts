import type { Agent } from "../../core/policy/agent.ts";
import { threadOf } from "../../core/policy/answer-path.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import type { JsonObject } from "../../core/protocol/json.ts";
import { digestOf } from "../../core/protocol/tool-input.ts";
import type { Caller } from "../../core/runs/run.ts";
import { type Admission, admit, tokenToKeep } from "../conversation/admit.ts";
import type { Ctx } from "./request.ts";

export interface Arrival extends Admission {
  caller: Caller;
  /** What the agent's `memoryThreadId`, `authorizeId` and `authorizeAllow` may read. */
  request: { body: JsonObject; vars: JsonObject };
}

interface Approach {
  identity: Identity;
  token: string;
  agentName: string | undefined;
  body: JsonObject;
}

/** Finds a request's conversation, if its caller may open it. */
export async function arrive(c: Ctx, approach: Approach): Promise<Arrival> {
  const admission = await admit(c.env, approach.identity, approach.agentName);
  return { ...admission, ...(await locate(c, admission.agent, approach)) };
}

/** The body names a thread, but only within the caller's own. */
export async function locate(
  c: Ctx,
  agent: Agent,
  { identity, token, body }: Omit<Approach, "agentName">,
): Promise<Omit<Arrival, keyof Admission>> {
  const request = { body, vars: varsOf(c, identity) };
  const caller = await callerOf(c, identity, agent.name, threadOf(agent, request));
  return { request, caller: { ...caller, token: tokenToKeep(agent, token) } };
}

export async function callerOf(
  c: Ctx,
  identity: Identity,
  agent: string,
  threadId: string,
): Promise<Caller> {
  const conversationId = await conversationIdOf({ ...identity, agent, threadId });
  return { identity, conversationId, agent, threadId, origin: new URL(c.req.url).origin };
}

function varsOf(c: Ctx, { claims }: Identity): JsonObject {
  const headers = [...c.req.raw.headers]
    .filter(([name]) => name.startsWith("x-"))
    .map(([name, value]) => [name.replace(/(^|-)[a-z]/g, (start) => start.toUpperCase()), value]);
  return { ...Object.fromEntries(headers), sub: claims.sub ?? null, jwt: claims };
}

export interface ConversationKey {
  tenantId: string;
  principalId: string;
  agent: string;
  threadId: string;
  /** A program's conversations are apart from its principal's own. */
  keyId?: string;
}

/** Names a conversation's Durable Object. Stored conversations depend on it, so it never changes. */
export function conversationIdOf(key: ConversationKey): Promise<string> {
  const parts = [key.tenantId, key.principalId, key.agent, key.threadId];
  return digestOf(key.keyId === undefined ? parts : [...parts, key.keyId]);
}
