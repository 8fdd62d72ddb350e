import type { Explanation } from "./explanation.ts";
import type { Outcome } from "./outcome.ts";

const UNFIT = "the input does not fit the tool's schema";

/**
 * An explanation for a reader who may read the tenant's policy but not the bundle. Of the bundle it
 * keeps the roles' names and what any decision gives away: the outcome, with its rules' ids and its
 * reason. Each field is copied by name, so that one added later cannot leak through.
 */
export function withoutBundle(whole: Explanation, readerSeesTool: boolean): Explanation {
  const { request, roles, ignoredRoles } = whole;
  return {
    outcome: readerSeesTool ? whole.outcome : withoutSchema(whole.outcome),
    ...{ request, roles, ignoredRoles, permissions: [], otherRoles: [] },
    restrictions: whole.restrictions
      .filter(({ source }) => source === "tenant")
      // As a whole, it would name every total of the bundle.
      .map((rule) => ({
        ...rule,
        saw: rule.saw.filter(({ name }) => !/^\W*totals\W*$/.test(name)),
      })),
    inputSchema: readerSeesTool ? whole.inputSchema : undefined,
    withheld: true,
  };
}

/** Only somebody who may see a tool is told about its schema. */
function withoutSchema(outcome: Outcome): Outcome {
  return outcome.is === "denied" && outcome.code === "invalid_input"
    ? { ...outcome, reason: UNFIT }
    : outcome;
}
