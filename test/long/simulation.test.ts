import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { coverageOf } from "../simulation/coverage.ts";
import { FAULTS } from "../simulation/faults.ts";
import { simulateWithFault } from "../simulation/plant.ts";

/** A rare fault takes thousands of histories to show. */
const SLOW = { timeout: 300_000 };

test.for(Object.entries(FAULTS))("the simulation catches it when %s", SLOW, async ([, fault]) => {
  const failure = await simulateWithFault(fault, 10_000);
  expect(failure?.rule).toContain(fault[3]);
  expect(failure.history.length).toBeLessThan(15);
});

/** A line that only that part of production's code runs. */
const MUST_REACH = {
  "the in-memory decision": ["approvals/evaluator.ts", "return policyContext && evaluateWithout"],
  "the retry of a failed read": ["approvals/evaluator.ts", "await source.sleep(delayMs)"],
  "the next deadline": ["runs/deadlines.ts", "return earliest(tx)?.at"],
  "a held request": ["runs/orchestrator.ts", "await this.#wait(Math.min(until, retryAt"],
  "an MCP call's cancellation": ["runs/proxied.ts", 'applyEvent(tx, call, { type: "aborted"'],
  "an MCP call after a restart": ["runs/orchestrator.ts", "await this.#wait(Infinity)"],
  "observe mode": ["approvals/evaluate.ts", "observed: enforced"],
  "a claim": ["runs/claim.ts", 'type: "claimed"'],
  "a claim that is asked again": ["runs/claim.ts", "const decided ="],
  "a relayed backend's resumed run": ["runs/resume.ts", "tx.store.relay(run, turn)"],
  "an approver's roles at a claim": ["approvals/evaluator.ts", "held.includes(role)"],
  redaction: ["approvals/outcomes.ts", "const redacted = redactOutput("],
  "a backlog": ["runs/submit.ts", "AUDIT_BACKLOG.reason"],
};

test("the simulation runs production's orchestration", SLOW, async () => {
  const files = await coverageOf(3000);
  const unreached = Object.entries(MUST_REACH).filter(([, [name, text]]) => {
    const { path, lines } = files.find((file) => file.path.endsWith(name));
    const line =
      readFileSync(path, "utf8")
        .split("\n")
        .findIndex((it) => it.includes(text)) + 1;
    return !(lines.find((it) => it.line === line)?.count > 0);
  });
  expect(unreached).toEqual([]);
  const orchestrator = files.find(({ path }) => path.endsWith("orchestrator.ts"));
  expect(orchestrator.coveredLinePercent).toBe(100);
});
