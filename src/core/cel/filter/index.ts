export { allOf, anyOf, keyOf } from "./combine.ts";
export { isAmong } from "./leaves.ts";
export type { FieldTypes } from "./operands.ts";
export { type FilterPlan, planFilter } from "./plan.ts";
export { NEVER } from "./sets.ts";
export { decidedIn, FAILS, HOLDS, type Split } from "./split.ts";
