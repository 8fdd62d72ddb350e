/** How a layer tells its host of approvals, denials and misconfigurations. */
import { type AuditNote, auditEvent, executing } from "../../core/audit/event.ts";
import type { Denial } from "../../core/protocol/decision.ts";
import { CallDeniedError } from "../guard/tool-io.ts";
import { clockAt } from "../policy/request.ts";
import type { ApprovalField, Layer, ToolExecution } from "./types.ts";

/** One call at one layer. */
export interface LayerCall extends ToolExecution {
  layer: Layer;
  tool: string;
  callId: string;
  /** 0 until the policy has decided something. */
  policyVersion: number;
  inputDigest?: string;
}

/** Rejects if the event could not be recorded. */
export async function audit(call: LayerCall, note: AuditNote): Promise<void> {
  const { layer, context, tool, callId, toolCallId, policyVersion, inputDigest } = call;
  const details = { callId, toolCallId, inputDigest, policyVersion };
  const subject = { who: context, agent: layer.agent, ...executing(tool), ...details };
  await layer.audit?.(auditEvent(clockAt(Date.now()), subject, note));
}

/** Audits one of the layer's own denials, and gives the error to throw. */
export async function refuse(
  call: LayerCall,
  { code, reason }: Denial,
  options?: ErrorOptions,
): Promise<CallDeniedError> {
  await ignoringErrors(() => audit(call, { kind: "denied", code, reason }));
  return new CallDeniedError({ code, reason }, options);
}

// Keyed by listener, since a host may create its registry and tools again for each request.
const reported = new WeakMap<object, Set<string>>();

/** `refuse` for a misconfiguration, which is reported once for each tool. */
export async function refuseMisconfigured(
  call: LayerCall,
  field: ApprovalField,
  message: string,
): Promise<CallDeniedError> {
  const { layer, tool } = call;
  const denial: Denial = { code: "capability_unavailable", reason: message };
  const listener = layer.onMisconfiguration;
  const known = reported.get(listener ?? layer.policy) ?? new Set();
  const key = JSON.stringify([field, layer.agent, tool]);
  if (!known.has(key)) {
    reported.set(listener ?? layer.policy, known.add(key));
    await ignoringErrors(() => listener?.({ tool, field, message }));
    await ignoringErrors(() => audit(call, { kind: "misconfigured", ...denial }));
  }
  return refuse(call, denial);
}

/** For a host's callback after the outcome is settled, which its failure must not change. */
export async function ignoringErrors(callback: () => unknown): Promise<void> {
  try {
    await callback();
  } catch {}
}

/** Denies the call if `work` throws. The error may quote secrets, so it is only the `cause`. */
export async function orUnavailable<T>(
  call: LayerCall,
  what: string,
  work: () => T | Promise<T>,
): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    const reason = `the tool "${call.tool}" did not run, because ${what} failed`;
    throw await refuse(call, { code: "unavailable", reason }, { cause });
  }
}
