/**
 * What each of the two layers does with a call: decide, ask, decide again, execute, redact.
 * The envelope repeats all of it inside the registry, but for a question that was just answered.
 */

import { RUN_ENDED } from "../../core/approvals/denials.ts";
import { type Approval as Counted, needsOf } from "../../core/approvals/quorum.ts";
import { type Obligation, toDenialResult } from "../../core/protocol/decision.ts";
import { digestOf } from "../../core/protocol/digest.ts";
import type { Json } from "../../core/protocol/json.ts";
import { fieldsToRedact } from "../../core/protocol/redact.ts";
import { CallDeniedError } from "../execution/denied.ts";
import { jsonFormOf } from "../execution/input.ts";
import { FAILED, lastOf, outcomeOfError, redacting, resultOf } from "../execution/output.ts";
import { approvalsIn, findMissing, requireMet } from "./approvals.ts";
import { ask, decideCall, type Granted, requireCheck, requireKnown } from "./clear.ts";
import {
  audit,
  type Note,
  orUnavailable,
  quietly,
  refuse,
  refuseMiswired,
  type Visit,
} from "./trail.ts";
import type { ApprovalCheck, Layer, ProvidedTool, ToolExecution } from "./types.ts";

/** What one layer has established about a call, and hands to the next. */
export interface Passage {
  visit: Visit;
  obligations: Obligation[];
  approved?: { check: ApprovalCheck; approvals: Counted[] } | undefined;
  /** Set by whichever layer denies the call. Unlike a tool's error, it holds no output. */
  denial?: CallDeniedError;
}

// An approval travels beside the very object that one `execute` was given, where no caller can
// write, and is gone once it is taken or that `execute` ends. So it cannot be forged or replayed.
const passages = new WeakMap<ToolExecution, Passage>();

export function takePassage(execution: ToolExecution, tool: string): Passage | undefined {
  const passage = passages.get(execution);
  if (passage?.visit.tool !== tool) return undefined;
  passages.delete(execution);
  return passage;
}

/** The JSON form of an input, taken before anything is awaited. Call the result to get it. */
export function snapshot(visit: Visit, input: unknown): () => Promise<Json> {
  try {
    const json = jsonFormOf(input);
    return async () => json;
  } catch (error) {
    return async () => {
      throw error instanceof CallDeniedError ? await refuse(visit, error) : error;
    };
  }
}

export interface Neighbours {
  /** The registry's passage, for an envelope inside one. */
  outer?: Passage | undefined;
  /** The envelope's layer, for a registry that is about to call one. */
  inner?: Layer | undefined;
}

export async function passLayer(
  visit: Visit,
  tool: ProvidedTool,
  input: Json,
  { outer, inner }: Neighbours,
): Promise<unknown> {
  const passage: Passage = { visit, obligations: [...(outer?.obligations ?? [])] };
  let granted: Granted | undefined;
  let outcome = FAILED;
  let started = false;
  try {
    visit.inputDigest = await digestOf({ tool: visit.tool, input });
    const obligations = await decideCall(visit, input);
    passage.obligations.push(...obligations);
    if (obligations.some(({ kind }) => kind === "requires-approval")) {
      const check = await requireCheck(visit, visit.layer);
      // Nobody should be asked about a call that the next layer is bound to refuse.
      if (inner?.policy === visit.layer.policy) await requireCheck(visit, inner);
      let approvals = approvalsOf(outer, visit, check);
      if (!approvals || findMissing(obligations, approvals) !== undefined) {
        granted = await ask(visit, check, input, obligations);
        approvals = approvalsIn(granted, visit.context.principalId);
        await requireListed(visit, obligations, granted);
        await requireMet(visit, obligations, approvals);
        passage.obligations.push(...(await confirm(visit, tool, input, granted, approvals)));
      }
      passage.approved = { check, approvals };
    }
    if (visit.signal?.aborted) throw await refuse(visit, RUN_ENDED);

    started = true;
    const output = await execute(passage, tool, input);
    outcome = { output, isError: false };
    return output;
  } catch (error) {
    const denial = !started && error instanceof CallDeniedError ? error : passage.denial;
    if (outer && denial) outer.denial = denial;
    outcome = denial ? { output: toDenialResult(denial), isError: true } : outcomeOfError(error);
    throw denial ?? error;
  } finally {
    await quietly(() => granted?.settle?.(outcome));
  }
}

/** What this same check has just given for this same call. The digest covers tool and input. */
function approvalsOf(
  outer: Passage | undefined,
  visit: Visit,
  check: ApprovalCheck,
): Counted[] | undefined {
  const isSame =
    outer?.approved?.check === check &&
    outer.visit.inputDigest === visit.inputDigest &&
    outer.visit.layer.agent === visit.layer.agent;
  return isSame ? outer.approved?.approvals : undefined;
}

/** A check that never says who approved can never meet a quorum, which is not a person's refusal. */
async function requireListed(
  visit: Visit,
  obligations: readonly Obligation[],
  { approvals }: Granted,
): Promise<void> {
  if (approvals !== undefined || needsOf(obligations).approvers.length === 0) return;
  const { field } = visit.layer;
  const message = `the tool "${visit.tool}" requires approvers, but ${field} did not say who approved; return \`approvals\` from it`;
  throw await refuseMiswired(visit, field, message);
}

/** Decides again, since the policy or a role can change during a wait, and audits the release. */
async function confirm(
  visit: Visit,
  { effect }: ProvidedTool,
  input: Json,
  granted: Granted,
  approvals: readonly Counted[],
): Promise<Obligation[]> {
  const record = (note: Note): Promise<void> =>
    orUnavailable(visit, "the audit sink", () => audit(visit, note));
  const { obligations = [] } = granted;
  const approverIds = granted.approvals
    ? approvals.map(({ principalId }) => principalId)
    : [granted.approverId];

  for (const approverId of approverIds) await record({ kind: "approved", approverId });
  await requireKnown(visit, obligations);
  const current = await decideCall(visit, input);
  await requireMet(visit, current, approvals);
  if (effect !== "read" && !visit.signal?.aborted) {
    await record({ kind: "allowed_write", code: effect, approverId: approverIds.at(-1) });
  }
  return [...obligations, ...current];
}

async function execute(passage: Passage, tool: ProvidedTool, input: Json): Promise<unknown> {
  const { context, toolCallId, signal } = passage.visit;
  const execution = Object.freeze({ context, toolCallId, signal });
  passages.set(execution, passage);
  try {
    return await lastOf(
      redacting(fieldsToRedact(passage.obligations), async function* () {
        yield resultOf(await tool.execute(input, execution));
      }),
    );
  } finally {
    passages.delete(execution);
  }
}
