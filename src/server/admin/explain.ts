import { type Policy, type PolicyContext, policyOf } from "../../core/policy/compile.ts";
import { visibleTools } from "../../core/policy/tools.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { rolesAt } from "../../core/protocol/membership.ts";
import { explain } from "../../tooling/explain/explain.ts";
import { type Explanation, withoutBundle } from "../../tooling/explain/explanation.ts";
import {
  requireKnownCall,
  requireKnownTotals,
  type TestCase,
} from "../../tooling/explain/test-case.ts";
import { memberSubject, readMembership } from "../db/memberships.ts";
import { loadPolicyContext, PolicyCache } from "../db/policy-cache.ts";
import type { Env } from "../settings/settings.ts";
import { authorize } from "../tenant/client.ts";
import type { Actor } from "./actor.ts";

/** Explains a test case under a tenant's newest policy. Nothing runs, so only a refusal is audited. */
export async function explainInTenant(
  env: Env,
  actor: Actor,
  tenantId: string,
  testCase: TestCase,
): Promise<Explanation & { policyVersion: number; isMember?: boolean }> {
  const reader =
    actor.kind === "user"
      ? await loadPolicyContext(env, actor.identity, { fresh: true })
      : undefined;
  if (reader) {
    // It shows the tenant's rules, and it is a decision about somebody else.
    await authorize(env, reader, "read", { type: "policy", tenantId });
    await authorize(env, reader, "evaluate", { type: "policy", tenantId });
  }
  const policy = reader?.policy ?? (await newestPolicy(env, tenantId));
  requireKnownCall(policy.bundle, testCase.call);
  // A user is not told which totals the bundle has.
  if (!reader) requireKnownTotals(policy.bundle, testCase.totals);

  const principal = { ...testCase.principal };
  principal.tenantId ??= tenantId;
  if (principal.tenantId !== tenantId) {
    throw new CountersignError("invalid_input", "principal.tenantId is not the tenant in the path");
  }
  let isMember: boolean | undefined;
  if (!principal.roles) {
    const member = memberSubject(tenantId, principal.id);
    if (reader) await authorize(env, reader, "read", member);
    const stored = (await readMembership(env.DB, member, policy.version))?.content;
    isMember = stored !== undefined;
    principal.roles = stored && rolesAt(stored, Date.now());
    principal.attributes ??= stored?.attributes;
  }

  const whole = explain(policy, { ...testCase, principal }, Date.now());
  const shown = reader ? withoutBundle(whole, seesTool(reader, whole.request)) : whole;
  return { policyVersion: policy.version, isMember, ...shown };
}

async function newestPolicy(env: Env, tenantId: string): Promise<Policy> {
  const cache = PolicyCache.of(env.DB);
  const head = await cache.freshHead();
  const { compiled } = await cache.bundle(head);
  const { restrictions } = await cache.tenant(tenantId, head);
  return policyOf(compiled, head.latest.version, restrictions);
}

function seesTool({ policy, context }: PolicyContext, request: Explanation["request"]): boolean {
  const agent = policy.bundle.agents.get(request.agent ?? "");
  const names = [request.resource.id ?? ""];
  return agent !== undefined && visibleTools(policy, context, agent, names).length > 0;
}
