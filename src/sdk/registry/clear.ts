import type { Obligation } from "../../core/protocol/decision.ts";
import type { Json } from "../../core/protocol/json.ts";
import { CallDeniedError } from "../execution/denied.ts";
import { orUnavailable, refuse, refuseMiswired, type Visit } from "./trail.ts";
import type { Approval, ApprovalCheck, Layer } from "./types.ts";

export type Granted = Extract<Approval, { approved: true }>;

const KNOWN_OBLIGATIONS: readonly string[] = ["requires-approval", "redact"];

/** The obligations under which the policy allows a call. The policy audits its own denials. */
export async function decideCall(visit: Visit, input: Json): Promise<readonly Obligation[]> {
  const { layer, context, tool, toolCallId } = visit;
  const attributes = { agent: layer.agent };
  const resource = { type: "tool", id: tool, tenantId: context.tenantId, attributes };
  const decision = await orUnavailable(visit, "the policy", () =>
    layer.policy.can(context, "execute", resource, { input, toolCallId }),
  );
  visit.policyVersion = decision.policyVersion;
  if (!decision.allow) throw new CallDeniedError(decision);
  await requireKnown(visit, decision.obligations);
  return decision.obligations;
}

export async function requireKnown(
  visit: Visit,
  obligations: readonly Obligation[],
): Promise<void> {
  const unknown = obligations.find(({ kind }) => !KNOWN_OBLIGATIONS.includes(kind));
  if (!unknown) return;
  const reason = `the tool "${visit.tool}" carries a "${unknown.kind}" obligation that this registry cannot carry out; upgrade countersign`;
  throw await refuse(visit, { code: "capability_unavailable", reason });
}

export async function requireCheck(visit: Visit, owner: Layer): Promise<ApprovalCheck> {
  const { check, field } = owner;
  if (check) return check;
  const onMisconfiguration = visit.layer.onMisconfiguration ?? owner.onMisconfiguration;
  const message = `the tool "${visit.tool}" requires approval, but no approval check is configured; set ${field}`;
  throw await refuseMiswired(
    { ...visit, layer: { ...visit.layer, onMisconfiguration } },
    field,
    message,
  );
}

export async function ask(
  visit: Visit,
  check: ApprovalCheck,
  input: Json,
  obligations: readonly Obligation[],
): Promise<Granted> {
  const { layer, context, tool, toolCallId, signal } = visit;
  const request = { context, agent: layer.agent, tool, toolCallId, signal };
  const approval = await orUnavailable(visit, layer.field, async () => ({
    ...(await check({ ...request, ...structuredClone({ input, obligations }) })),
  }));
  // A check in plain JavaScript may return anything, and only this one value is a yes.
  if (approval.approved === true) return approval;

  const { code, reason = `this call of "${tool}" was not approved` } = approval;
  if (code === "capability_unavailable") {
    throw await refuseMiswired(
      visit,
      layer.field,
      `${layer.field} cannot approve the tool "${tool}": ${reason}`,
    );
  }
  throw await refuse(visit, { code: code === "unavailable" ? code : "approval_required", reason });
}
