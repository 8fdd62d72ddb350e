export { allOf, anyOf, decidedIn, FAILS, HOLDS, keyOf, type Split } from "./combine.ts";
export { isAmong } from "./leaves.ts";
export type { FieldTypes } from "./operands.ts";
export { type FilterPlan, planFilter } from "./plan.ts";
export { NEVER } from "./sets.ts";
