/** A role may run a tool up to an amount. */
export interface Rule {
  role: string;
  tool: string;
  limit: number;
}

export interface Call {
  principal: number;
  tool: string;
  amount: number;
}

export interface Workload {
  tools: string[];
  rules: Rule[];
  /** Each principal's roles. */
  principals: string[][];
  calls: Call[];
}

const RULES_A_ROLE = 20;
const RULES_A_TOOL = 5;

/** 1,000 rules have 50 roles and 200 tools, and 10,000 have ten times as many of each. */
export function workloadOf(size: number): Workload {
  let state = 1;
  const below = (bound: number): number => {
    state = (state * 48_271) % 2_147_483_647;
    return state % bound;
  };
  const pick = <T>(items: readonly T[]): T => items[below(items.length)] as T;
  const some = (items: readonly string[], count: number): string[] => {
    const chosen = new Set<string>();
    while (chosen.size < count) chosen.add(pick(items));
    return [...chosen];
  };
  const tools = Array.from({ length: size / RULES_A_TOOL }, (_, n) => `tool_${n}`);
  const roles = Array.from({ length: size / RULES_A_ROLE }, (_, n) => `role_${n}`);
  const rules = roles.flatMap((role) =>
    some(tools, RULES_A_ROLE).map((tool) => ({ role, tool, limit: below(1000) })),
  );
  const principals = Array.from({ length: 50 }, () => some(roles, 3));
  const reach = principals.map((held) => rules.filter(({ role }) => held.includes(role)));
  // Four calls in five name a tool that the principal has a rule for, so a condition decides them.
  const calls = Array.from({ length: 1000 }, () => {
    const principal = below(principals.length);
    const tool = below(5) ? pick(reach[principal] ?? []).tool : pick(tools);
    return { principal, tool, amount: below(1000) };
  });
  return { tools, rules, principals, calls };
}

export function bundleOf({ tools, rules }: Workload, effect = "read"): object {
  const permissionOf = ({ tool, limit }: Rule): object => ({
    action: "execute",
    resourceType: "tool",
    ids: [tool],
    when: `input.amount <= ${limit}.0`,
  });
  const roles = [...Map.groupBy(rules, ({ role }) => role)];
  return {
    version: 1,
    agents: { assistant: { tools: tools.map((name) => ({ name, effect })) } },
    roles: Object.fromEntries(
      roles.map(([role, own]) => [role, { permissions: own.map(permissionOf) }]),
    ),
  };
}
