import { ConditionError } from "../cel/index.ts";
import type { Json, JsonObject } from "../protocol/json.ts";
import type { Tool } from "./agent.ts";
import { msOf } from "./compile-agent.ts";
import type { PolicyContext } from "./context.ts";
import { LazyCondition, SUM_VARIABLES } from "./lazy-condition.ts";
import { principalOf } from "./principal.ts";
import type { TotalSpec } from "./spec.ts";

/** A running sum over the calls that were released within a window. */
export interface Total {
  name: string;
  tools: readonly string[];
  sum: LazyCondition;
  per: TotalSpec["per"];
  windowMs: number;
}

/** What releasing one call adds to one total. */
export interface Charge {
  total: string;
  amount: number;
}

export function compileTotal(name: string, { tools, sum, per, window }: TotalSpec): Total {
  // `sum: 1` counts calls, and YAML reads it as a number.
  const expression = new LazyCondition(String(sum), SUM_VARIABLES);
  return { name, tools, sum: expression, per, windowMs: msOf(window) };
}

export function chargesOf(
  { policy, context }: PolicyContext,
  { listing, resource }: Tool,
  call: { input: Json; facts: JsonObject },
): Charge[] | ConditionError {
  const charges: Charge[] = [];
  for (const { name, tools, sum } of policy.bundle.totals) {
    if (!tools.includes(listing.name)) continue;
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
