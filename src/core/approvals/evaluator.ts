/** Fetches what `evaluateCall` needs: the policy, earlier results, and the totals, which the tenant's object keeps. */
import { haveSameValues, type RecalledFact, recallFacts } from "../facts/recall.ts";
import type { ResultStore } from "../facts/results.ts";
import { findTool } from "../policy/agent.ts";
import { type PolicyContext, principalOf, type Total } from "../policy/compile.ts";
import type { Charge } from "../policy/totals.ts";
import type { Denial } from "../protocol/decision.ts";
import { toErrorBody, unavailable } from "../protocol/errors.ts";
import { type Identity, identityWithoutToken } from "../protocol/identity.ts";
import type { Json, JsonObject } from "../protocol/json.ts";
import { type Approval, type CallDecision, denyDecision, overrule } from "./decision.ts";
import { type CallToEvaluate, evaluateCall } from "./evaluate.ts";

/**
 * Everything that a decision depends on, except the policy, the totals and earlier results.
 * It crosses RPC to the tenant's object, so its field names are a released format.
 */
export interface CallContext extends CallToEvaluate {
  input: Json;
  inputDigest: string;
  identity: Identity;
  conversationId: string;
  /** The version to record if the policy cannot be read. */
  knownVersion: number;
  /** Whether to bypass the policy cache, as every decision after a wait does. */
  fresh: boolean;
  /** Whether a permit releases the call, and so adds to the totals. */
  charging: boolean;
  /** The declared facts that its approvals were given on. */
  shown?: RecalledFact[];
  /** The entries of the calls that are to be released with it, and before it. */
  releasedWith?: string[];
}

/** One amount that was added to a total, so that it can be refunded. */
export interface ChargeReceipt {
  account: string;
  until: number;
  amount: number;
}

export interface ChargedDecision {
  decision: CallDecision;
  receipts: ChargeReceipt[];
}

export interface CallEvaluation extends ChargedDecision {
  call: CallContext;
  /** Whether a result has come since, or aged, that changes its facts. */
  isOutdated?(): boolean;
}

/** The I/O behind an evaluation. */
export interface PolicySource {
  /** Absent where there is no conversation. */
  readonly store?: { results: ResultStore };
  now(): number;
  /** Resolves after `ms`, or as soon as `interrupt` does. */
  sleep(ms: number, interrupt?: Promise<void>): Promise<void>;
  /** Undefined if it would have to be loaded. */
  cachedContext(identity: Identity): PolicyContext | undefined;
  loadContext(identity: Identity, fresh: boolean): Promise<PolicyContext>;
  /** Runs `evaluateAndCharge` where the tenant's totals are kept. */
  evaluateAtTenant(call: CallContext): Promise<ChargedDecision>;
  /** Never rejects. After a failed refund a total overcounts, which is the safe side. */
  refund(tenantId: string, receipts: ChargeReceipt[]): Promise<void>;
}

export interface TotalsStore {
  read(totals: readonly Total[], call: CallContext, now: number): JsonObject;
  add(
    totals: readonly Total[],
    call: CallContext,
    charges: readonly Charge[],
    now: number,
  ): ChargeReceipt[];
}

/** A denial is final, so a failure is retried first, for less time than a guard waits for a reply. */
const RETRY = { firstDelayMs: 50, forMs: 2500 };

/** Never rejects: a failure that lasts is a denial. Discard the result unless it releases the call. */
export async function evaluate(source: PolicySource, call: CallContext): Promise<CallEvaluation> {
  const giveUpAt = source.now() + RETRY.forMs;
  for (let delayMs = RETRY.firstDelayMs; ; delayMs *= 2) {
    try {
      return await evaluateOnce(source, call);
    } catch (error) {
      if (source.now() + delayMs > giveUpAt) {
        const denial = { code: "unavailable", reason: toErrorBody(error).message } as const;
        return { call, decision: denyDecision(denial, call.knownVersion), receipts: [] };
      }
    }
    await source.sleep(delayMs);
  }
}

async function evaluateOnce(source: PolicySource, call: CallContext): Promise<CallEvaluation> {
  const policyContext = await source.loadContext(call.identity, call.fresh);
  const recall = (): RecalledFact[] | undefined => recallFor(source, policyContext, call);
  const recalled = recall();
  // Nobody has seen facts that have changed, so every approval is void.
  const isVoid = call.shown && !haveSameValues(call.shown, recalled ?? []);
  const approvals = isVoid ? [] : await recheckRoles(source, call);
  const current = { ...call, recalled, approvals: approvals ?? call.approvals };
  const local = evaluateWithoutTotals(policyContext, current, source.now());
  const { decision, receipts } = local
    ? { decision: local, receipts: [] }
    : await source.evaluateAtTenant(current);
  const isOutdated = recalled && ((): boolean => !haveSameValues(recalled, recall() ?? []));
  if (!approvals) return { call, decision, receipts, isOutdated };
  const evaluation = { call, decision: { ...decision, approvals }, receipts, isOutdated };
  if (decision.policyVersion <= policyContext.policy.version) return evaluation;
  // The tenant's object read a newer version, in which an approver may have lost their role.
  await discard(source, evaluation);
  throw unavailable("the policy kept changing while this call was decided");
}

/** Undefined if the tool declares no facts. */
function recallFor(
  source: PolicySource,
  { policy }: PolicyContext,
  { input, shown, releasedWith = [], ...call }: CallContext,
): RecalledFact[] | undefined {
  const agent = policy.bundle.agents.get(call.agent);
  const tool = agent && findTool(agent, call.tool);
  if (!source.store || !agent || !tool?.facts.length) return undefined;
  const writes = releasedWith.filter((id) => agent.tools.get(id)?.listing.effect !== "read");
  return recallFacts(tool, source.store.results, { input, shown, writes, now: source.now() });
}

/** The approvals, less the roles that their approvers have lost since. Undefined if none is checked. */
async function recheckRoles(
  source: PolicySource,
  { approvals, identity }: CallContext,
): Promise<Approval[] | undefined> {
  if (!approvals.some(({ claimedRoles }) => claimedRoles)) return undefined;
  const current: Approval[] = [];
  for (const approval of approvals) {
    const { principalId, claimedRoles, roles } = approval;
    const approver =
      claimedRoles && identityWithoutToken(identity.tenantId, principalId, claimedRoles);
    // The requester's context was loaded afresh just now, so the cache is up to date.
    const loaded = approver && (await source.loadContext(approver, false));
    const held = loaded ? principalOf(loaded.policy, loaded.context).roles : roles;
    current.push({ ...approval, roles: roles.filter((role) => held.includes(role)) });
  }
  return current;
}

/** The decision, if it needs no I/O. */
export function evaluateFromCache(
  source: PolicySource,
  call: CallContext,
): CallDecision | undefined {
  const policyContext = call.fresh ? undefined : source.cachedContext(call.identity);
  const recalled = policyContext && recallFor(source, policyContext, call);
  return policyContext && evaluateWithoutTotals(policyContext, { ...call, recalled }, source.now());
}

/** Refunds what an evaluation added to the totals, because its call was not released after all. */
export async function discard(source: PolicySource, evaluation: CallEvaluation): Promise<void> {
  const { call, receipts } = evaluation;
  if (receipts.length > 0) await source.refund(call.identity.tenantId, receipts);
}

/** Synchronous, so that no other call comes between reading a total and adding to it. */
export function evaluateAndCharge(
  policyContext: PolicyContext,
  call: CallContext,
  store: TotalsStore,
  now: number,
): ChargedDecision {
  const { totals } = policyContext.policy.bundle;
  const read = (): JsonObject => store.read(totals, call, now);
  const decision = evaluateCall(policyContext, withFacts(call), { now, totals: read });
  const isCharged = decision.is === "permitted" && call.charging;
  return { decision, receipts: isCharged ? store.add(totals, call, decision.charges, now) : [] };
}

/** Undefined if the call reads or adds to a total. */
function evaluateWithoutTotals(
  policyContext: PolicyContext,
  call: CallContext,
  now: number,
): CallDecision | undefined {
  let readsTotals = false;
  const totals = (): undefined => {
    readsTotals = policyContext.policy.bundle.totals.length > 0;
  };
  const decision = evaluateCall(policyContext, withFacts(call), { now, totals });
  const adds = call.charging && decision.is === "permitted" && decision.charges.length > 0;
  return readsTotals || adds ? undefined : decision;
}

function withFacts(call: CallContext): CallContext {
  return { ...call, facts: call.facts ?? {} };
}

/**
 * Denies a call that could not be run even if it were allowed. The policy's own denial comes first,
 * except `not_discovered`: a tool that nothing can run is in no catalog, and the obstacle says why.
 * An input that could not be read comes before both, since the policy has not seen it.
 */
export function withObstacle(decision: CallDecision, obstacle: Denial | undefined): CallDecision {
  const isDenied = decision.is === "refused" && decision.denial.code !== "not_discovered";
  const comesFirst = obstacle && (!isDenied || obstacle.code === "invalid_input");
  return comesFirst ? overrule(decision, obstacle) : decision;
}
