/** What a tool does to the world, as the bundle declares it. */
export type ToolEffect = "read" | "internal-write" | "external-write" | "destructive";

/** `count` (default 1) different people who hold one of the roles, never the requester. */
export interface Approvers {
  roles: string[];
  count?: number;
}

/** Something that must be done for an allowed action. Whoever cannot do it must deny. */
export type Obligation =
  { kind: "requires-approval"; approvers?: Approvers } | { kind: "redact"; fields: string[] };

/** Why the policy refuses. Where several apply, the first of these is given. */
export type PolicyDenialCode = "cross_tenant" | "no_permission" | "restricted" | "condition_error";

export const DENIAL_CODES = [
  "cross_tenant",
  "no_permission",
  "restricted",
  "condition_error",
  "denied_by_person",
  "timeout",
  "connection_closed",
  "run_ended",
  "not_discovered",
  "invalid_input",
  "already_released",
  "approval_required",
  "capability_unavailable",
  "unavailable",
] as const;

/** Why a call did not run. */
export type DenialCode = (typeof DENIAL_CODES)[number];

export interface Denial {
  code: DenialCode;
  reason: string;
}

/** What the model is given, as an error result, in place of a denied call's output. */
export type DenialResult = { authorized: false; reason: string };

export function toDenialResult({ reason }: Denial): DenialResult {
  return { authorized: false, reason };
}
