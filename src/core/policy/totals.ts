import { ConditionError } from "../cel/index.ts";
import type { Json, JsonObject } from "../protocol/json.ts";
import type { Tool } from "./agent.ts";
import { type PolicyContext, principalOf } from "./compile.ts";

/** What releasing one call adds to one total. */
export interface Charge {
  total: string;
  amount: number;
}

export function chargesOf(
  { policy, context }: PolicyContext,
  { id, resource }: Tool,
  call: { input: Json; facts: JsonObject },
): Charge[] | ConditionError {
  const charges: Charge[] = [];
  for (const { name, tools, sum } of policy.bundle.totals) {
    if (!tools.includes(id)) continue;
    const value = sum.evaluate({ ...call, resource, principal: principalOf(policy, context) });
    const amount = typeof value === "bigint" ? Number(value) : value;
    if (typeof amount !== "number" || !Number.isFinite(amount)) {
      const cause = value instanceof ConditionError ? value.message : "it is not a finite number";
      return new ConditionError(`totals.${name}.sum: ${cause}`);
    }
    // Or a negative call would make room for a larger one.
    if (amount > 0) charges.push({ total: name, amount });
  }
  return charges;
}
