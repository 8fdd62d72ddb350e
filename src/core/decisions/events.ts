/** Which audit events a decision made outside a conversation gives. */

import type { Tool } from "../policy/agent.ts";
import type { Ruling } from "../policy/decide.ts";
import type { ExecutionContext, ResourceRef } from "../policy/port.ts";
import type { Obligation } from "../protocol/decision.ts";
import type { PermissionScope } from "../protocol/scope.ts";
import type { EventDraft } from "./asker.ts";

/** Any other action might change something, so granting it is recorded. */
const READING_ACTIONS = new Set(["read", "open"]);

export type Note = Pick<EventDraft, "kind" | "code" | "reason" | "ruleId">;

export interface Occasion {
  who: Pick<ExecutionContext, "principalId" | "tenantId" | "conversationId">;
  action: string;
  resource: Pick<ResourceRef, "type" | "id">;
  policyVersion: number;
  now: number;
  agent?: string;
  runId?: string;
  toolCallId?: string;
}

/** The event goes to the principal's own tenant, never to the resource's. */
export function draftOf({ who, resource, now, ...rest }: Occasion, note: Note): EventDraft {
  return {
    at: new Date(now).toISOString(),
    tenantId: who.tenantId,
    principalId: who.principalId,
    conversationId: who.conversationId,
    resource: { type: resource.type, id: resource.id },
    ...rest,
    ...note,
  };
}

export function notesOfRuling(ruling: Ruling, action: string, tool: Tool | undefined): Note[] {
  const { code, reason, ruleId } = ruling;
  if (!ruling.allow) return [{ kind: "denied", code, reason, ruleId }];
  const { obligations, askedBy } = ruling;
  const notes = obligations.map((obligation) => noteOfObligation(obligation, askedBy));
  // A write that still awaits an approval has not been granted.
  return askedBy.length > 0 ? notes : [...notes, ...notesOfGrant(action, tool, ruleId)];
}

export function notesOfScope({ filter, redactions }: PermissionScope, action: string): Note[] {
  if (filter.op === "never") {
    return [{ kind: "denied", code: "empty_scope", reason: `this principal may ${action} no row` }];
  }
  const notes = redactions.map(({ fields }) => noteOfObligation({ kind: "redact", fields }, []));
  return [...notes, ...notesOfGrant(action)];
}

function noteOfObligation(obligation: Obligation, askedBy: readonly string[]): Note {
  const note = { kind: "obligation", code: obligation.kind } as const;
  return obligation.kind === "redact"
    ? { ...note, reason: `${obligation.fields.join(", ")} must be removed` }
    : { ...note, reason: `approval is required by ${askedBy.join(", ")}`, ruleId: askedBy[0] };
}

function notesOfGrant(action: string, tool?: Tool, ruleId?: string): Note[] {
  const code = tool?.listing.effect ?? (READING_ACTIONS.has(action) ? "read" : "write");
  return code === "read" ? [] : [{ kind: "allowed_write", code, ruleId }];
}
