import { isJsonObject } from "./json.ts";

/** What a tool does to the world, as the bundle declares it. */
export type ToolEffect = "read" | "internal-write" | "external-write" | "destructive";

/** `count` (default 1) different people who hold one of the roles or are named, never the requester. */
export interface Approvers {
  /** Empty if the rule only names people. */
  roles: string[];
  count?: number;
  /** The ids that the rule's expression gave for this call. */
  principals?: string[];
  /** More roles that may answer, once the request has waited for the duration `after`. */
  escalate?: { after: string; roles: string[] }[];
  /** How often those who are still to answer are reminded, as a duration. */
  remindEvery?: string;
}

/** Such as `with the role manager or finance, or among ann, bo`. */
export function describeEligible({ roles, principals, escalate = [] }: Approvers): string {
  const withRole = (names: string[]): string => `with the role ${names.join(" or ")}`;
  return [
    ...(roles.length > 0 ? [withRole(roles)] : []),
    ...(principals?.length ? [`among ${principals.join(", ")}`] : []),
    ...escalate.map((step) => `after ${step.after} ${withRole(step.roles)}`),
  ].join(", or ");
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
  "unclaimed",
  "paused",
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

export function toDenialResult({ reason }: Pick<Denial, "reason">): DenialResult {
  return { authorized: false, reason };
}

/** What the model is given, as an error result, for a call that is deferred. */
export type PendingResult = DenialResult & { pending: true };

export const PENDING_RESULT: PendingResult = {
  authorized: false,
  pending: true,
  reason:
    "this call is waiting for approval and has not run; it will run if it is approved, so do not retry it now",
};

/** For a caller that nobody can wake, such as an MCP client. */
export const PENDING_RESULT_TO_RETRY: PendingResult = {
  ...PENDING_RESULT,
  reason:
    "this call is waiting for approval and has not run; make the same call again later, and it will run if it has been approved",
};

export function isPendingResult(output: unknown): boolean {
  return isJsonObject(output) && output.authorized === false && output.pending === true;
}
