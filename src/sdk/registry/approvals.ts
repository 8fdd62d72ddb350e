/** Calls a host's approval check, and reads what it returns. */
import type { Approval, RequiredApprovals } from "../../core/approvals/decision.ts";
import type { Denial, Obligation } from "../../core/protocol/decision.ts";
import type { Json } from "../../core/protocol/json.ts";
import { type LayerCall, orUnavailable, refuseMisconfigured } from "./audit.ts";
import type { ApprovalCheck, ApprovalCheckResult, Layer } from "./types.ts";

export type CheckApproval = Extract<ApprovalCheckResult, { approved: true }>;

export async function requireCheck(call: LayerCall, owner: Layer): Promise<ApprovalCheck> {
  const { check, field } = owner;
  if (check) return check;
  const onMisconfiguration = call.layer.onMisconfiguration ?? owner.onMisconfiguration;
  const message = `the tool "${call.tool}" requires approval, but no approval check is configured; set ${field}`;
  const layer = { ...call.layer, onMisconfiguration };
  throw await refuseMisconfigured({ ...call, layer }, field, message);
}

export async function askCheck(
  call: LayerCall,
  check: ApprovalCheck,
  input: Json,
  obligations: readonly Obligation[],
): Promise<CheckApproval | Denial> {
  const { layer, context, tool, toolCallId, signal } = call;
  const request = { context, agent: layer.agent, tool, toolCallId, signal };
  const result = await orUnavailable(call, layer.field, async () => ({
    ...(await check({ ...request, ...structuredClone({ input, obligations }) })),
  }));
  // A check in plain JavaScript may return anything, and only this one value approves.
  if (result.approved === true) return result;

  const { code, reason = `this call of "${tool}" was not approved` } = result;
  if (code === "capability_unavailable") {
    const message = `${layer.field} cannot approve the tool "${tool}": ${reason}`;
    throw await refuseMisconfigured(call, layer.field, message);
  }
  return { code: code === "unavailable" ? code : "approval_required", reason };
}

/** One approval for each person. Malformed entries are ignored. */
export async function approvalsIn(
  call: LayerCall,
  { approvals }: CheckApproval,
  needs: RequiredApprovals,
): Promise<Approval[]> {
  const requesterId = call.context.principalId;
  if (approvals === undefined) {
    if (needs.approvers.length === 0) return [{ principalId: requesterId, own: true, roles: [] }];
    // Such a check can never meet a quorum. That is a misconfiguration, not a person's refusal.
    const { field } = call.layer;
    const message = `the tool "${call.tool}" requires approvers, but ${field} did not say who approved; return \`approvals\` from it`;
    throw await refuseMisconfigured(call, field, message);
  }
  const byPerson = new Map<string, Approval>();
  for (const approval of Array.isArray(approvals) ? approvals : []) {
    const { principalId, roles, escalatedMs } = approval ?? {};
    if (typeof principalId !== "string" || principalId === "") continue;
    const own = principalId === requesterId;
    const held = Array.isArray(roles) ? [...roles] : [];
    byPerson.set(principalId, { principalId, own, roles: held, escalatedMs });
  }
  return [...byPerson.values()];
}
