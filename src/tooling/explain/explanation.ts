/** What `explain` answers: on the command line under `--json`, and over HTTP. */
import type { Obligation } from "../../core/protocol/decision.ts";
import type { Json } from "../../core/protocol/json.ts";
import type { Outcome } from "./outcome.ts";

/** One thing that a condition reads, such as `input.amount`. */
export type Reading = { name: string } & (
  | { value: Json }
  /** The start of a long value's JSON, and the length of the whole. */
  | { excerpt: string; length: number }
  | { error: string }
);

/** What one rule's condition came to. A rule with none matches. */
export interface Finding {
  result: "matches" | "no_match" | "error";
  when?: string;
  saw: Reading[];
  error?: string;
}

export type HeldRole = { role: string } & (
  | { held: "given" | "default" }
  | { held: "inherited"; from: string }
);

export interface PermissionFinding extends Finding {
  role: string;
}

export interface RestrictionFinding extends Finding {
  id: string;
  /** `agent` is the entry of `policies` that the agent names, and `gate` the tool's `authorize`. */
  source: "bundle" | "agent" | "tenant" | "gate";
  deny?: string;
  obligations: Obligation[];
}

export interface Explanation {
  outcome: Outcome;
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
  permissions: PermissionFinding[];
  /** The roles that the principal lacks and that have such a permission. */
  otherRoles: string[];
  restrictions: RestrictionFinding[];
  /** Absent if no schema is enforced. */
  inputSchema?: { fits: boolean; problem?: string };
  /** Why the call's share of a total could not be worked out. */
  totalsError?: string;
  /** The reader may not read the bundle, so its rules are left out. */
  withheld?: true;
}
