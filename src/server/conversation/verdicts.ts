import { refusal, type Verdict } from "../../core/approvals/decision.ts";
import { judge } from "../../core/approvals/evaluate.ts";
import type { Authority } from "../../core/policy/context.ts";
import { toErrorBody } from "../../core/protocol/errors.ts";
import type { Case, Judged } from "../../core/runs/case.ts";
import { authorityOf, knownAuthorityOf } from "../auth/policy-context.ts";
import { logFailure } from "../log.ts";
import type { Env } from "../settings/env.ts";
import { callTenant } from "../tenant/client.ts";
import type { Weighed } from "../tenant/tenant.ts";

export type Reached = Judged & Weighed;

/** A denial is final, so a passing failure is retried first, for less time than a guard waits. */
const RETRY = { firstDelayMs: 50, forMs: 2500 };

/** Judges here, unless the call reads or adds to a total. A failure that lasts is a refusal. */
export async function reachVerdict(env: Env, call: Case): Promise<Reached> {
  const giveUpAt = Date.now() + RETRY.forMs;
  for (let delayMs = RETRY.firstDelayMs; ; delayMs *= 2) {
    try {
      return await judgeOnce(env, call);
    } catch (error) {
      if (Date.now() + delayMs > giveUpAt) {
        const reason = toErrorBody(error).message;
        const verdict = refusal({ code: "unavailable", reason }, call.knownVersion);
        return { case: call, verdict, receipts: [] };
      }
    }
    await scheduler.wait(delayMs);
  }
}

async function judgeOnce(env: Env, call: Case): Promise<Reached> {
  const authority = await authorityOf(env, call.identity, { fresh: call.fresh });
  const reached = judgeHere(authority, call);
  if (reached) return reached;
  const weighed = await callTenant(env, call.identity.tenantId, (tenant) => tenant.weigh(call));
  return { case: call, ...weighed };
}

/** The verdict, if it needs neither D1 nor the tenant's object. */
export function verdictAtOnce(env: Env, call: Case): Verdict | undefined {
  const authority = call.fresh ? undefined : knownAuthorityOf(env, call.identity);
  return authority && judgeHere(authority, call)?.verdict;
}

function judgeHere(authority: Authority, call: Case): Reached | undefined {
  let readsTotals = false;
  const totals = (): undefined => {
    readsTotals = authority.policy.bundle.totals.length > 0;
  };
  const verdict = judge(authority, call, { now: Date.now(), totals });
  const adds = call.charging && verdict.is === "permitted" && verdict.charges.length > 0;
  return readsTotals || adds ? undefined : { case: call, verdict, receipts: [] };
}

/** For a verdict that released nothing. If this fails the total is too high, which is the safe side. */
export async function discardVerdict(env: Env, { case: call, receipts }: Reached): Promise<void> {
  if (receipts.length === 0) return;
  await callTenant(env, call.identity.tenantId, (tenant) => tenant.takeBack(receipts)).catch(
    (error: unknown) => logFailure("take_back_failed", error),
  );
}
