import { readFileSync } from "node:fs";
import { compileTenantPolicy, readTenantPolicy } from "../../../src/core/bundle/tenant-policy.ts";
import { compileBundle, policyOf } from "../../../src/core/policy/compile.ts";
import { readBundle } from "../../../src/tooling/lint/index.ts";

export const DEMO = readFileSync(new URL("../../../countersign.yaml", import.meta.url), "utf8");

type Source = string | object;

function read(source: Source) {
  return readBundle(
    typeof source === "string" ? source : JSON.stringify({ version: 1, ...source }),
  );
}

export function problemsIn(source: Source) {
  const result = read(source);
  return result.problems.filter(({ severity }) => severity === "error");
}

export function bundleFrom(source: Source) {
  const result = read(source);
  if (!result.ok) throw new Error(JSON.stringify(result.problems, null, 2));
  return result.bundle;
}

export function policyFrom(source: Source) {
  return policyOf(compileBundle(bundleFrom(source)), 7);
}

export function tenantPolicyFrom(restrictions: object[], source: Source) {
  const result = readTenantPolicy(JSON.stringify({ restrictions }), bundleFrom(source));
  if (!result.ok) throw new Error(JSON.stringify(result.problems, null, 2));
  return result.policy;
}

export function narrowed(
  policy: ReturnType<typeof policyFrom>,
  tenant: ReturnType<typeof tenantPolicyFrom>,
) {
  return policyOf(policy.bundle, policy.version, compileTenantPolicy(tenant));
}

export function agentOf(policy: ReturnType<typeof policyFrom>, name = "a") {
  const agent = policy.bundle.agents.get(name);
  if (!agent) throw new Error(`no agent ${name}`);
  return agent;
}

export function userWith(...roleIds: string[]) {
  return { principalId: "user-1", tenantId: "acme", roleIds };
}
