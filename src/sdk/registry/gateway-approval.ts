import canonicalize from "canonicalize";
import { ALREADY_RELEASED } from "../../core/approvals/denials.ts";
import { type Denial, toDenialResult } from "../../core/protocol/decision.ts";
import { misconfigured } from "../../core/protocol/errors.ts";
import { isSameJson } from "../../core/protocol/json.ts";
import { awaitRelease, denialFor, newAttempt, report } from "../guard/execute.ts";
import { LINK, type RunLink, untilEnded } from "../guard/gateway.ts";
import { discover, type Run } from "../guard/run.ts";
import { CallDeniedError, type ToolOutcome } from "../guard/tool-io.ts";
import type { ApprovalCheck, ApprovalCheckRequest, ApprovalCheckResult } from "./types.ts";

// The two layers share an answer only when they hold the same check, so a run has just one.
const checks = new WeakMap<RunLink, ApprovalCheck>();

/** An approval check that asks the person on the run's conversation. */
export function gatewayApproval({ [LINK]: link }: Run): ApprovalCheck {
  const check = checks.get(link) ?? createCheck(link);
  checks.set(link, check);
  return check;
}

function createCheck(link: RunLink): ApprovalCheck {
  // The gateway would release one approved read to every attempt that waits for it.
  const waiting = new Set<string | undefined>();
  return async (request) => {
    const key = canonicalize([request.tool, request.toolCallId, request.input]);
    if (waiting.has(key)) return refused(ALREADY_RELEASED);
    waiting.add(key);
    try {
      return await askGateway(link, request);
    } catch (error) {
      return refused(error instanceof CallDeniedError ? error : denialFor(error));
    } finally {
      waiting.delete(key);
    }
  };
}

async function askGateway(
  link: RunLink,
  request: ApprovalCheckRequest,
): Promise<ApprovalCheckResult> {
  const { tool, agent, context } = request;
  const declaration = `agents.${agent}.tools`;
  if (agent !== link.agent) {
    throw misconfigured(`its run is for the agent "${link.agent}", not "${agent}"`);
  }
  const { context: owner, undeclared } = await discover(link, [tool]);
  if (owner.tenantId !== context.tenantId || owner.principalId !== context.principalId) {
    throw misconfigured("its run belongs to another principal; open a run for each caller");
  }
  if (undeclared.length > 0) {
    throw misconfigured(`the gateway's bundle lacks it under ${declaration}`);
  }

  const attempt = { ...newAttempt(request), listApprovals: true };
  const release = await awaitRelease(link.gateway, attempt, untilEnded(link, request.signal));
  const settle = (outcome: ToolOutcome): Promise<void> => report(link.gateway, attempt, outcome);

  // A release counts as an approval only if a person was asked.
  const reason = `the gateway released it without asking anybody; gate it under ${declaration} there too`;
  const denial: Denial | undefined = release.asked
    ? findEdit(attempt.input, release.input)
    : { code: "capability_unavailable", reason };
  const { approvals, obligations } = release;
  if (!denial) return { approved: true, approvals, obligations, settle };
  await settle({ output: toDenialResult(denial), isError: true });
  return refused(denial);
}

function findEdit(submitted: unknown, released: unknown): Denial | undefined {
  if (isSameJson(submitted, released)) return undefined;
  return { code: "approval_required", reason: "what was approved is not this call's input" };
}

function refused({ code, reason }: Denial): ApprovalCheckResult {
  const nobodyAsked = code === "capability_unavailable" || code === "unavailable";
  return nobodyAsked ? { approved: false, code, reason } : { approved: false, reason };
}
