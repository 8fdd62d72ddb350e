import type { AuditEvent } from "../../core/audit/event.ts";
import type { Denial } from "../../core/protocol/decision.ts";
import { CallDeniedError } from "../execution/denied.ts";
import type { ApprovalField, Layer, ToolExecution } from "./types.ts";

/** One call at one layer. */
export interface Visit extends ToolExecution {
  layer: Layer;
  tool: string;
  /** 0 until the policy has decided something. */
  policyVersion: number;
  inputDigest?: string;
}

export type Note = Pick<AuditEvent, "kind" | "code" | "reason" | "ruleId" | "approverId">;

/** Rejects if the event could not be recorded. */
export async function audit(visit: Visit, note: Note): Promise<void> {
  const { layer, context, tool, toolCallId, policyVersion, inputDigest } = visit;
  const { tenantId, principalId, conversationId } = context;
  await layer.audit?.({
    ...layer.stamp(),
    ...note,
    tenantId,
    principalId,
    conversationId,
    agent: layer.agent,
    action: "execute",
    resource: { type: "tool", id: tool },
    toolCallId,
    inputDigest,
    policyVersion,
  });
}

/** Audits one of the layer's own denials, and gives the error to throw. */
export async function refuse(visit: Visit, { code, reason }: Denial): Promise<CallDeniedError> {
  await quietly(() => audit(visit, { kind: "denied", code, reason }));
  return new CallDeniedError({ code, reason });
}

// Kept by sink, since providers make their tools, and hosts their registries, for each request.
const reported = new WeakMap<object, Set<string>>();

/** `refuse` for a wiring mistake, which the sink hears of once. */
export async function refuseMiswired(
  visit: Visit,
  field: ApprovalField,
  message: string,
): Promise<CallDeniedError> {
  const { layer, tool } = visit;
  const denial: Denial = { code: "capability_unavailable", reason: message };
  const sink = layer.onMisconfiguration;
  if (isNews(sink ?? layer.policy, JSON.stringify([field, layer.agent, tool]))) {
    await quietly(() => sink?.({ tool, field, message }));
    await quietly(() => audit(visit, { kind: "misconfigured", ...denial }));
  }
  return refuse(visit, denial);
}

function isNews(listener: object, key: string): boolean {
  const known = reported.get(listener) ?? new Set();
  if (known.has(key)) return false;
  reported.set(listener, known.add(key));
  return true;
}

/** For a host's callback about an outcome that is settled: its failure must not replace it. */
export async function quietly(tell: () => unknown): Promise<void> {
  try {
    await tell();
  } catch {}
}

/** Runs a step that the call cannot go ahead without. Its error may quote secrets, so is not shown. */
export async function orUnavailable<T>(
  visit: Visit,
  what: string,
  step: () => T | Promise<T>,
): Promise<T> {
  try {
    return await step();
  } catch {
    const reason = `the tool "${visit.tool}" did not run, because ${what} failed`;
    throw await refuse(visit, { code: "unavailable", reason });
  }
}
