/** Policies that are within every limit on size, and costly to evaluate or to keep. */
const onTools = { action: "execute", resourceType: "tool" };

export const BACKTRACKING = {
  pattern: "^([A-Za-z0-9]+ ?)+$",
  text: "Quarterly revenue report for Europe.",
};

export const manyTools = (count: number): { name: string; effect: string }[] =>
  Array.from({ length: count }, (_, n) => ({ name: `tool_${n}`, effect: "read" }));

/** Each is false, after most of the steps that one condition may take. */
export function costlyRules(count: number, text = "resource.id"): object[] {
  const list = JSON.stringify(Array.from({ length: 24 }, (_, n) => n));
  return Array.from({ length: count }, (_, n) => ({
    id: `costly-${n}`,
    ...onTools,
    when: `${list}.exists(a, ${list}.exists(b, ${list}.exists(c, ${text} == "no-${n}")))`,
    deny: "No.",
  }));
}

/** About 50 KB of cheap rules, which no other tenant has. */
export function largeRules(tenant: string): object[] {
  return Array.from({ length: 100 }, (_, n) => ({
    id: `large-${n}`,
    ...onTools,
    when: Array.from({ length: 12 }, (_, k) => `principal.id == "${tenant}-${n}-${k}"`).join(
      " || ",
    ),
    deny: "No.",
  }));
}
