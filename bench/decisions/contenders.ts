// Each contender turns a call into a question that is ready to ask, so that only the asking is timed.
import { createMongoAbility, type MongoAbility, subject } from "@casl/ability";
import * as cedar from "@cedar-policy/cedar-wasm/nodejs";
import { newEnforcer, newModelFromString } from "casbin";
import { createPolicy, type ExecutionContext } from "../../src/sdk/index.ts";
import { bundleOf, type Call, type Workload } from "./workload.ts";

export type Contender = (call: Call) => () => boolean | Promise<boolean>;

export function contextOf(principals: string[][], n: number): ExecutionContext {
  return { tenantId: "acme", principalId: `user_${n}`, roleIds: principals[n] ?? [] };
}

/** It keeps nothing of a principal, so each is a new one. */
export function countersign(workload: Workload, effect?: string): Contender {
  const policy = createPolicy(bundleOf(workload, effect), { audit() {} });
  return ({ principal, tool, amount }) => {
    const context = contextOf(workload.principals, principal);
    const resource = { type: "tool", tenantId: "acme", id: tool };
    return async () =>
      (await policy.can(context, "execute", resource, { input: { amount } })).allow;
  };
}

export function abilityMaker({ rules, principals }: Workload): (principal: number) => MongoAbility {
  const byRole = Map.groupBy(rules, ({ role }) => role);
  const raw = new Map(
    [...byRole].map(([role, own]) => [
      role,
      own.map(({ tool, limit }) => ({
        action: "execute",
        subject: tool,
        conditions: { amount: { $lte: limit } },
      })),
    ]),
  );
  return (principal) =>
    createMongoAbility(principals[principal]?.flatMap((role) => raw.get(role) ?? []));
}

/** Behind an `await`, as Countersign is. */
export function casl(workload: Workload): Record<"prebuilt" | "anew", Contender> {
  const abilityOf = abilityMaker(workload);
  const abilities = workload.principals.map((_, principal) => abilityOf(principal));
  return {
    prebuilt({ principal, tool, amount }) {
      const [ability, target] = [abilities[principal] as MongoAbility, subject(tool, { amount })];
      return async () => ability.can("execute", target);
    },
    anew({ principal, tool, amount }) {
      const target = subject(tool, { amount });
      return async () => abilityOf(principal).can("execute", target);
    },
  };
}

/**
 * The policies are parsed once, in a slice for each tool, so that it reads only those that can apply.
 * It keeps nothing of a principal, so each is a new one.
 */
export function cedarWasm({ tools, rules, principals }: Workload): Contender {
  const sliceOf = (tool: string): string => `${rules.length} ${tool}`;
  const byTool = Map.groupBy(rules, ({ tool }) => tool);
  for (const tool of tools) {
    const policies = (byTool.get(tool) ?? []).map(
      ({ role, limit }) =>
        `permit(principal in Role::"${role}", action == Action::"execute", resource == Tool::"${tool}") when { context.amount <= ${limit} };`,
    );
    cedar.preparsePolicySet(sliceOf(tool), { staticPolicies: policies.join("\n") });
  }
  return ({ principal, tool, amount }) => {
    const uid = { type: "User", id: `user_${principal}` };
    const parents = (principals[principal] ?? []).map((role) => ({ type: "Role", id: role }));
    const request = {
      principal: uid,
      action: { type: "Action", id: "execute" },
      resource: { type: "Tool", id: tool },
      context: { amount },
      entities: [{ uid, attrs: {}, parents }],
      preparsedPolicySetId: sliceOf(tool),
    };
    return () => {
      const answer = cedar.statefulIsAuthorized(request);
      if (answer.type !== "success") throw new Error(JSON.stringify(answer.errors));
      return answer.response.decision === "allow";
    };
  };
}

// The cheap comparison comes first, so that a role is looked up only for the right tool.
const CASBIN_MODEL = `
[request_definition]
r = sub, obj, amount
[policy_definition]
p = sub, obj, limit
[role_definition]
g = _, _
[policy_effect]
e = some(where (p.eft == allow))
[matchers]
m = r.obj == p.obj && g(r.sub, p.sub) && r.amount <= p.limit`;

export async function casbin({ rules, principals }: Workload): Promise<Contender> {
  const enforcer = await newEnforcer(newModelFromString(CASBIN_MODEL));
  await enforcer.addPolicies(rules.map(({ role, tool, limit }) => [role, tool, String(limit)]));
  await enforcer.addGroupingPolicies(
    principals.flatMap((roles, n) => roles.map((role) => [`user_${n}`, role])),
  );
  return ({ principal, tool, amount }) => {
    const user = `user_${principal}`;
    return () => enforcer.enforceSync(user, tool, amount);
  };
}
