import type { Denial } from "../protocol/decision.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { Pause } from "../protocol/pauses.ts";
import { formatDuration } from "../protocol/time.ts";

export const CONNECTION_CLOSED: Denial = {
  code: "connection_closed",
  reason: "the connection that would have asked for authorization is closed",
};

export const RUN_ENDED: Denial = {
  code: "run_ended",
  reason: "the run ended before this call was authorized",
};

export const ERASED: Denial = {
  code: "run_ended",
  reason: "the conversation was erased before this call was released",
};

export const KEY_REVOKED: Denial = {
  code: "no_permission",
  reason: "the key of the program that made this call has been revoked",
};

export const ALREADY_RELEASED: Denial = {
  code: "already_released",
  reason: "this call was already released to another attempt, and runs at most once",
};

export const TOO_MANY_PENDING: Denial = {
  code: "unavailable",
  reason: `this conversation is at its limit of ${LIMITS.parkedCalls} parked calls`,
};

export const AUDIT_BACKLOG: Denial = {
  code: "unavailable",
  reason: `the audit log is behind by its limit of ${LIMITS.outboxEvents} events, so this could not be recorded`,
};

export const STALE_FACTS: Denial = {
  code: "approval_required",
  reason:
    "the changed arguments need another approval, and this guard cannot look up their facts; deny the call, and ask for it again with those arguments",
};

export function deniedByPerson(note?: string): Denial {
  const reason = "a person denied this call";
  return { code: "denied_by_person", reason: note ? `${reason}: ${note}` : reason };
}

export function timedOut(timeoutMs: number): Denial {
  return {
    code: "timeout",
    reason: `nobody authorized this call within ${formatDuration(timeoutMs)}`,
  };
}

export function unclaimed(timeoutMs: number): Denial {
  return {
    code: "unclaimed",
    reason: `this call was approved, but nothing claimed it within ${formatDuration(timeoutMs)}`,
  };
}

export function paused({ reason }: Pause): Denial {
  return { code: "paused", reason: `paused by an operator: ${reason}` };
}

export function conditionError(cause: string): Denial {
  return {
    code: "condition_error",
    reason: `the authorization condition for this tool could not be evaluated: ${cause}`,
  };
}

export function notDiscovered(tool: string): Denial {
  return {
    code: "not_discovered",
    reason: `the tool "${tool}" is not in this run's catalog, so it cannot be called`,
  };
}

export function nobodyToAsk(router: string, tool: string, askedBy: readonly string[]): Denial {
  return {
    code: "capability_unavailable",
    reason: `the tool "${tool}" needs an approval (${askedBy.join(", ")}), and this mcp-router has nobody to ask; narrow that rule, or set agents.${router}.approvals to inbox`,
  };
}

export function approvalMissing(tool: string, whose: string | undefined): Denial {
  return {
    code: "approval_required",
    reason: `this call of "${tool}" lacks an approval that it needs, from ${whose}`,
  };
}

export function declaredFact(agent: string, tool: string, fact: string): Denial {
  return {
    code: "capability_unavailable",
    reason: `the backend submitted the fact "${fact}", which the bundle takes from earlier results; rename it, or remove it from the facts of "${tool}" under agents.${agent}.tools`,
  };
}

export function notHonoured(tool: string, obligation: string): Denial {
  return {
    code: "capability_unavailable",
    reason: `the tool "${tool}" carries a "${obligation}" obligation that its enforcement point cannot carry out; use a guard that lists it in \`honours\`, or upgrade countersign`,
  };
}
