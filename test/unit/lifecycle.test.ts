import { expect, test } from "vitest";
import { timedOut } from "../../src/core/approvals/denials.ts";
import { overdueAt } from "../../src/core/approvals/escalation.ts";
import * as lifecycle from "../../src/core/approvals/lifecycle.ts";

const record = {
  approvals: [],
  runId: "run",
  key: "key",
  generation: 0,
  tool: "refund_order",
  toolCallId: "call_0",
  inputDigest: "digest",
  iteration: 1,
  policyVersion: 1,
};
const asks = { is: "asks", needs: { requester: true, approvers: [] }, askedBy: ["gate"] };
const decision = { is: "permitted", effect: "external-write", obligations: [], charges: [] };
const ALLOW = { type: "allowed", approval: { principalId: "user-1", own: true, roles: [] } };

const at = (now) => ({ now, randomId: () => "id" });
const advance = (call, event, now) => lifecycle.advance(call, event, at(now));

function parkedUntil(deadline) {
  const base = { input: {}, deadline, onDeadline: timedOut(deadline), polledAt: 0 };
  return lifecycle.begin(record, asks, base, at(0)).call;
}

test("an answer counts until the deadline and not at it, whether or not an alarm has come", () => {
  expect(advance(parkedUntil(1000), ALLOW, 999).call.state.is).toBe("approved");
  expect(advance(parkedUntil(1000), ALLOW, 1000).call.state.denial.code).toBe("timeout");
});

test("an answer in time is honoured by a poll that comes after the deadline", () => {
  const approved = advance(parkedUntil(1000), ALLOW, 999).call;
  expect(advance(approved, { type: "polled", decision }, 5000).reply.status).toBe("allowed");
});

test("a call that no attempt has asked about for 60 s is denied, approved or not", () => {
  const polled = advance(parkedUntil(300_000), { type: "polled" }, 30_000).call;
  const parked = advance(polled, { type: "silent", graceMs: 30_000 }, 60_000).call;
  const approved = advance(parked, ALLOW, 61_000).call;
  for (const call of [parked, approved]) {
    expect(advance(call, { type: "polled" }, 89_999).reply).toBeUndefined();
    expect(advance(call, { type: "polled", decision }, 90_000).reply.code).toBe("run_ended");
  }
});

test("a quorum that is met sends no more reminders, and keeps the escalation that it reached", () => {
  const approvers = [
    { roles: ["manager"], escalate: [{ after: "1s", roles: ["director"] }], remindEvery: "2s" },
    { roles: ["finance"], remindEvery: "9s" },
  ];
  const parked = parkedUntil(60_000);
  const request = { ...parked.state.request, needs: { requester: false, approvers } };
  const asked = { ...parked, state: { ...parked.state, request: { ...request, announced: true } } };
  const escalated = advance(asked, { type: "overdue" }, 1000).call;
  expect(overdueAt(escalated)).toBe(3000);

  const approval = { principalId: "m", own: false, roles: ["manager"] };
  const met = advance(escalated, { type: "allowed", approval }, 2000).call;
  expect(overdueAt(met)).toBe(10_000);
  expect(advance(met, { type: "overdue" }, 10_000).call.state.request.escalatedMs).toBe(1000);
});

test.for([
  [500, "500ms"],
  [2000, "2s"],
  [90_000, "1m30s"],
  [120_000, "2m0s"],
  [3_600_000, "1h0m0s"],
])("a timeout of %i ms is spelled %s", ([ms, spelled]) => {
  expect(timedOut(ms).reason).toBe(`nobody authorized this call within ${spelled}`);
});
