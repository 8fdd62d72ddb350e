import { requireAgent } from "../../core/decisions/caller.ts";
import type { Agent } from "../../core/policy/agent.ts";
import type { CompiledBundle } from "../../core/policy/compile.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import type { Caller } from "../../core/runs/run.ts";
import { loadPolicyContext } from "../db/policy-cache.ts";
import type { Env } from "../settings/settings.ts";
import { authorize } from "../tenant/client.ts";

export interface Admission {
  agent: Agent;
  policyVersion: number;
}

/** Returns the agent, if the policy lets this principal open a conversation with it. */
export async function admit(
  env: Env,
  identity: Identity,
  agentName: string | undefined,
): Promise<Admission> {
  const policyContext = await loadPolicyContext(env, identity);
  const { bundle, version } = policyContext.policy;
  const agent = findAgent(bundle, agentName);
  const resource = { type: "conversation", id: agent.name, tenantId: identity.tenantId };
  await authorize(env, policyContext, "open", resource);
  return { agent, policyVersion: version };
}

export function findAgent(bundle: CompiledBundle, agentName: string | undefined): Agent {
  const name = agentName ?? bundle.defaultAgent;
  if (name === undefined) {
    throw new CountersignError(
      "not_found",
      "the bundle has several agents and no defaultAgent; use /v1/agents/{agent}/chat",
    );
  }
  const agent = requireAgent({ bundle }, name);
  if (agent.type === "mcp-router") {
    const message = `the agent "${name}" is an mcp-router, which has no conversations; use /v1/agents/${name}/mcp`;
    throw new CountersignError("not_found", message);
  }
  return agent;
}

export function requireBackend(agent: Agent): NonNullable<Agent["backend"]> {
  if (agent.backend) return agent.backend;
  throw new CountersignError(
    "capability_unavailable",
    `the agent "${agent.name}" takes no messages here; set agents.${agent.name}.backend`,
  );
}

/** A user's token is stored only where the backend is to be given it. */
export function tokenToKeep(agent: Agent, token: string): Caller["token"] {
  return agent.backend?.forwardAuthorization ? token : undefined;
}
