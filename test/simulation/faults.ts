/** Faults to plant in src/core, one at a time: [file, text, what to put in its place, rule broken]. */
export const FAULTS = {
  "a second attempt is released too": [
    "approvals/outcomes.ts",
    "const denial = decision?.is",
    'if (!decision) return { call, effects: [], reply: { status: "allowed", obligations: [], policyVersion: 0 } };\nconst denial = decision?.is',
    "a call was released twice",
  ],
  "a deadline is a minute late": [
    "approvals/lifecycle.ts",
    "{ at: deadline, denial: onDeadline }",
    "{ at: deadline + 60_000, denial: onDeadline }",
    "no alarm was set for a deadline",
  ],
  "an edit keeps earlier approvals": [
    "approvals/lifecycle.ts",
    "const approvals = [approval];",
    "const approvals = [...call.approvals, approval];",
    "two others had not approved",
  ],
  "the requester counts towards a quorum": [
    "approvals/decision.ts",
    "!approval.own && approval.roles",
    "approval.own || approval.roles",
    "two others had not approved",
  ],
  "one approver counts twice": [
    "approvals/lifecycle.ts",
    "const approvals = [...others, approval];",
    "const approvals = [...call.approvals, approval];",
    "two others had not approved",
  ],
  "a release trusts the cached policy": [
    "runs/submit.ts",
    "fresh: isReleasing",
    "fresh: false",
    "under a cached policy",
  ],
  "an approved release is not added to the total": [
    "runs/submit.ts",
    "fresh: isReleasing, charging: true",
    "fresh: isReleasing, charging: false",
    "a total was too low",
  ],
  "the in-memory decision skips the totals": [
    "approvals/evaluator.ts",
    "return readsTotals || adds ? undefined : decision;",
    "return readsTotals ? undefined : decision;",
    "a total was too low",
  ],
  "a released call's charge is refunded": [
    "runs/orchestrator.ts",
    ' && !(progress.is === "reply" && progress.released)',
    "",
    "a total was too low",
  ],
  "a remembered answer stands in for managers": [
    "approvals/evaluate.ts",
    " || it.approvers,",
    ",",
    "two others had not approved",
  ],
  "an answer is remembered before its call is released": [
    "runs/answer.ts",
    '  applyEvent(tx, call, { type: "allowed"',
    `const expiresAt = new Date(approval.rememberUntil ?? 0).toISOString();
     tx.store.saveGrant({ id: "g", agent: "assistant", tool: call.tool, approved: request.input, expiresAt });
     applyEvent(tx, call, { type: "allowed"`,
    "the requester had not approved",
  ],
  "the guard is given the input from before an edit": [
    "runs/submit.ts",
    "{ input, ...final,",
    "{ ...final, input,",
    "had not approved",
  ],
  "a released write is not audited": [
    "approvals/decision.ts",
    'if (effect !== "read") notes',
    'if (effect !== "read" && !grantId) notes',
    "audit",
  ],
  "a run's end leaves its approved calls open": [
    "runs/runs.ts",
    "if (call.runId === runId) apply",
    'if (call.runId === runId && call.state.is === "pending") apply',
    "a frame came after its run's last",
  ],
  "a request is announced before the inbox has it": [
    "runs/submit.ts",
    'if (!announced) return { is: "needs_listing" };',
    "",
    "before the inbox had it",
  ],
  "an answer to a replaced request counts": [
    "runs/answer.ts",
    " || call.authorizationId !== authorizationId",
    "",
    "before the inbox had it",
  ],
  "a change sets no alarm": [
    "runs/orchestrator.ts",
    "    this.#scheduleAlarm();\n    this.#nextChange.resolve();",
    "    this.#nextChange.resolve();",
    "no alarm was set for a deadline",
  ],
  "a reported result is stored unredacted": [
    "approvals/outcomes.ts",
    "output: outputToShow(call, output), isError",
    "output, isError",
    "a redacted field was stored",
  ],
  "a write runs while the audit log is behind": [
    "runs/submit.ts",
    "const isBehind = mayWrite &&",
    "const isBehind = false &&",
    "could not be audited",
  ],
};
