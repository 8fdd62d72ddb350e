import { parse } from "yaml";
import { compileBundle, policyOf } from "../../../../src/core/policy/compile.ts";
import { decide } from "../../../../src/core/policy/decide.ts";
import { findInputProblem } from "../../../../src/core/policy/input.ts";
import { readBundle } from "../../../../src/tooling/lint/index.ts";

export const ON_TOOLS = { action: "execute", resourceType: "tool" };
export const ASKS = { ...ON_TOOLS, obligations: [{ kind: "requires-approval" }] };

export function objectOf(properties, more = {}) {
  return { type: "object", required: Object.keys(properties), properties, ...more };
}

/** A bundle with the one tool `t`, which everybody may run. */
export function bundleWith(authorize, inputSchema?, more = {}) {
  return {
    version: 1,
    agents: { a: { tools: [{ name: "t", effect: "external-write", authorize, inputSchema }] } },
    totals: { spent: { tools: ["t"], sum: 1, per: "tenant", window: "1h" } },
    defaultRoles: ["member"],
    roles: { member: { permissions: [ON_TOOLS] }, manager: {} },
    ...more,
  };
}

/** What `check` says of a bundle's holes, and what the gateway would do with a call of `t`. */
export function checked(bundle) {
  const result = readBundle(JSON.stringify(bundle));
  if (!result.ok) throw new Error(JSON.stringify({ bundle, problems: result.problems }));
  const holes = result.problems.filter(({ code }) => code === "gate_hole");
  const policy = policyOf(compileBundle(result.bundle), 1);
  const tool = policy.bundle.agents.get("a").tools.get("t");

  function runsUnasked(input, { roles = [], spent = 0, untrusted = false, facts = {} } = {}) {
    if (findInputProblem(tool, input)) return false;
    const decision = decide(
      policy,
      { principalId: "user-1", tenantId: "acme", roleIds: ["member", ...roles] },
      {
        action: "execute",
        resource: { type: "tool", tenantId: "acme", id: "t", attributes: { agent: "a" } },
        now: 0,
        input,
        facts,
        history: { untrusted, tools: [] },
        totals: () => ({ spent }),
      },
    );
    return decision.allow && decision.obligations.length === 0;
  }
  return { holes, runsUnasked };
}

/** The condition that a message ends with, as YAML reads it when pasted. */
export function repairIn({ message }) {
  return parse(message.slice(message.indexOf("; write ") + "; write ".length));
}

/** The variables that a message names, for `runsUnasked`. */
export function variablesIn({ message }) {
  const named = (name) => {
    const found = new RegExp(`${name} is (\\S+?)(?: and |; write )`).exec(message);
    return found ? JSON.parse(found[1]) : undefined;
  };
  return {
    roles: named("principal.roles"),
    spent: named("totals.spent"),
    untrusted: named("history.untrusted"),
    facts: { limit: named("facts.limit") ?? 0 },
  };
}
