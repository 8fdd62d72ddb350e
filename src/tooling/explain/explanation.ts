/** What `explain` answers: on the command line under `--json`, and over HTTP. */
import type { Obligation } from "../../core/protocol/decision.ts";
import type { Json } from "../../core/protocol/json.ts";
import type { PolicyOutcome } from "./outcome.ts";

/** One thing that a condition reads, such as `input.amount`. */
export type ValueRead = { name: string } & (
  | { value: Json }
  /** The start of a long value's JSON, and the length of the whole. */
  | { excerpt: string; length: number }
  | { error: string }
);

/** What one rule's condition came to. A rule with none matches. */
export interface ConditionResult {
  result: "matches" | "no_match" | "error";
  when?: string;
  saw: ValueRead[];
  error?: string;
}

export type HeldRole = { role: string } & (
  | { held: "given" | "default" }
  | { held: "inherited"; from: string }
);

export interface PermissionResult extends ConditionResult {
  role: string;
}

export interface RestrictionResult extends ConditionResult {
  id: string;
  /** `agent` is the entry of `policies` that the agent names, and `gate` the tool's `authorize`. */
  source: "bundle" | "agent" | "tenant" | "gate";
  deny?: string;
  obligations: Obligation[];
}

export interface FactResult {
  name: string;
  from: string[];
  where?: string;
  isPresent: boolean;
  /** The earlier result that it is. A fact that the test case gives directly has none. */
  source?: { tool: string; at: string };
}

export interface Explanation {
  outcome: PolicyOutcome;
  request: {
    principalId: string;
    tenantId: string;
    action: string;
    resource: { type: string; id?: string };
    agent?: string;
    now: string;
  };
  roles: HeldRole[];
  /** Given, but not in the bundle. */
  ignoredRoles: string[];
  /** Those of the principal's roles that name this action and resource. */
  permissions: PermissionResult[];
  /** The roles that the principal lacks and that have such a permission. */
  otherRoles: string[];
  restrictions: RestrictionResult[];
  /** The facts that the tool declares. Absent if it has none. */
  facts?: FactResult[];
  /** Absent if no schema is enforced. */
  inputSchema?: { fits: boolean; problem?: string };
  /** Why the call's share of a total could not be worked out. */
  totalsError?: string;
  /** The reader may not read the bundle, so its rules are left out. */
  withheld?: true;
}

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
function withoutSchema(outcome: PolicyOutcome): PolicyOutcome {
  return outcome.is === "denied" && outcome.code === "invalid_input"
    ? { ...outcome, reason: UNFIT }
    : outcome;
}
