/**
 * Adapts the pipeline to a host's own policy, approval check and tools. The registry and an envelope
 * are two layers that each enforce the call. The inner one reuses approvals that were just given.
 */
import {
  type Approval,
  type AskDecision,
  type CallDecision,
  checkObligations,
  overrule,
  permitDecision,
} from "../../core/approvals/decision.ts";
import { RUN_ENDED } from "../../core/approvals/denials.ts";
import { enforceInline } from "../../core/approvals/inline.ts";
import type { AuditNote } from "../../core/audit/event.ts";
import { type Denial, type Obligation, toDenialResult } from "../../core/protocol/decision.ts";
import type { Json } from "../../core/protocol/json.ts";
import { fieldsToRedact } from "../../core/protocol/redact.ts";
import { digestOf } from "../../core/protocol/tool-input.ts";
import {
  CallDeniedError,
  FAILED,
  jsonFormOf,
  lastOf,
  outcomeOfError,
  redacting,
  resultOf,
} from "../guard/tool-io.ts";
import { approvalsIn, askCheck, type CheckApproval, requireCheck } from "./approvals.ts";
import { audit, ignoringErrors, type LayerCall, orUnavailable, refuse } from "./audit.ts";
import type { ApprovalCheck, Layer, ProvidedTool, ToolExecution } from "./types.ts";

const HONOURS = ["redact"];

/** What one layer has established about a call, and hands to the next. */
export interface Handoff {
  call: LayerCall;
  obligations: Obligation[];
  approved?: { check: ApprovalCheck | undefined; approvals: Approval[] };
  /** Set by whichever layer denies the call. Unlike a tool's error, it holds no output. */
  denial?: CallDeniedError;
}

// Keyed by the object that one `execute` was given, and deleted when it is taken or that `execute`
// ends. So an approval cannot be forged or replayed.
const handoffs = new WeakMap<ToolExecution, Handoff>();

export function takeHandoff(execution: ToolExecution, tool: string): Handoff | undefined {
  const handoff = handoffs.get(execution);
  if (handoff?.call.tool !== tool) return undefined;
  handoffs.delete(execution);
  return handoff;
}

/** The JSON form of an input, taken before anything is awaited. Call the result to get it. */
export function snapshot(call: LayerCall, input: unknown): () => Promise<Json> {
  try {
    const json = jsonFormOf(input);
    return async () => json;
  } catch (error) {
    return async () => {
      if (error instanceof CallDeniedError) await refuse(call, error);
      throw error;
    };
  }
}

interface OtherLayers {
  /** The registry's handoff, for an envelope inside one. */
  outer?: Handoff | undefined;
  /** The envelope's layer, for a registry that is about to call one. */
  inner?: Layer | undefined;
}

export async function runInLayer(
  call: LayerCall,
  tool: ProvidedTool,
  input: Json,
  { outer, inner }: OtherLayers,
): Promise<unknown> {
  const { layer, context, toolCallId } = call;
  const handoff: Handoff = { call, obligations: [...(outer?.obligations ?? [])] };
  let answer: CheckApproval | undefined;
  let outcome = FAILED;
  let started = false;

  async function evaluate(given: Approval[]): Promise<CallDecision> {
    const attributes = { agent: layer.agent };
    const resource = { type: "tool", id: call.tool, tenantId: context.tenantId, attributes };
    const decided = await orUnavailable(call, "the policy", () =>
      layer.policy.can(context, "execute", resource, { input, toolCallId }),
    );
    call.policyVersion = decided.policyVersion;
    // The policy has audited its own denial.
    if (!decided.allow) throw new CallDeniedError(decided);

    const obligations = [...decided.obligations, ...(answer?.obligations ?? [])];
    const approvals = answer ? given : approvalsFrom(outer, call);
    handoff.obligations.push(...obligations);
    handoff.approved = { check: layer.check, approvals };
    const permit = permitDecision(tool.effect ?? "write", { ...decided, obligations });
    const decision = checkObligations(permit, { tool: call.tool, honours: HONOURS, approvals });
    const isAborted = decision.is === "permitted" && call.signal?.aborted;
    return isAborted ? overrule(decision, RUN_ENDED) : decision;
  }

  async function ask(decision: AskDecision): Promise<Approval[] | Denial> {
    const check = await requireCheck(call, layer);
    // Nobody should be asked about a call that the next layer is bound to refuse.
    if (inner?.policy === layer.policy) await requireCheck(call, inner);
    const result = await askCheck(call, check, input, decision.obligations);
    if (!("approved" in result)) return result;
    answer = result;
    return approvalsIn(call, answer, decision.needs);
  }

  /** The policy audits obligations, and the release of a call that needed no approval. */
  async function record(notes: AuditNote[]): Promise<void> {
    for (const note of notes) {
      if (note.kind === "denied") await ignoringErrors(() => audit(call, note));
      else if (answer && note.kind !== "obligation") {
        const approverId = answer.approvals ? note.approverId : answer.approverId;
        await orUnavailable(call, "the audit sink", () => audit(call, { ...note, approverId }));
      }
    }
  }

  try {
    call.inputDigest = await digestOf({ tool: call.tool, input });
    const decision = await enforceInline({ tool: call.tool, evaluate, ask, audit: record });
    if (decision.is === "refused") throw new CallDeniedError(decision.denial);
    if (call.signal?.aborted) throw await refuse(call, RUN_ENDED);

    started = true;
    const output = await execute(handoff, tool, input);
    outcome = { output, isError: false };
    return output;
  } catch (error) {
    const denial = !started && error instanceof CallDeniedError ? error : handoff.denial;
    if (outer && denial) outer.denial = denial;
    outcome = denial ? { output: toDenialResult(denial), isError: true } : outcomeOfError(error);
    throw denial ?? error;
  } finally {
    await ignoringErrors(() => answer?.settle?.(outcome));
  }
}

/** What this same check has just given for this same call. The digest covers tool and input. */
function approvalsFrom(outer: Handoff | undefined, { layer, inputDigest }: LayerCall): Approval[] {
  const isSame =
    outer?.approved &&
    outer.approved.check === layer.check &&
    outer.call.inputDigest === inputDigest &&
    outer.call.layer.agent === layer.agent;
  return isSame ? (outer.approved?.approvals ?? []) : [];
}

async function execute(handoff: Handoff, tool: ProvidedTool, input: Json): Promise<unknown> {
  const { context, toolCallId, signal } = handoff.call;
  const execution = Object.freeze({ context, toolCallId, signal });
  handoffs.set(execution, handoff);
  try {
    return await lastOf(
      redacting(fieldsToRedact(handoff.obligations), async function* () {
        yield resultOf(await tool.execute(input, execution));
      }),
    );
  } finally {
    handoffs.delete(execution);
  }
}
