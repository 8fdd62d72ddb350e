/** Faults to plant in the gate, one at a time: [file, text, what to put in its place, rule broken]. */
export const FAULTS = {
  "a second attempt is released too": [
    "outcomes.ts",
    "const denial = verdict?.is",
    'if (!verdict) return { call, effects: [], reply: { status: "allowed" } };\nconst denial = verdict?.is',
    "a call was released twice",
  ],
  "deadlines wait for the alarm": [
    "life.ts",
    "{ at: deadline, denial: onDeadline }",
    "{ at: deadline + 60_000, denial: onDeadline }",
    "a late answer counted",
  ],
  "an edit keeps earlier approvals": [
    "waiting.ts",
    "const approvals = [approval];",
    "const approvals = [...call.approvals, approval];",
    "two others had not approved",
  ],
  "the requester counts towards a quorum": [
    "needs.ts",
    "!approval.own && approval.roles",
    "approval.own || approval.roles",
    "two others had not approved",
  ],
  "one approver counts twice": [
    "waiting.ts",
    "const approvals = [...others, approval];",
    "const approvals = [...call.approvals, approval];",
    "two others had not approved",
  ],
  "a release trusts the cached policy": [
    "submit.ts",
    "fresh: isReleasing",
    "fresh: false",
    "under a cached policy",
  ],
  "an approved release is not added to the total": [
    "submit.ts",
    "fresh: isReleasing, charging: true",
    "fresh: isReleasing, charging: false",
    "a total was too low",
  ],
  "a remembered answer stands in for managers": [
    "judge.ts",
    "{ ...asked, requester: false }",
    "{ approvers: [], requester: false }",
    "two others had not approved",
  ],
  "an answer is remembered before its call is released": [
    "answer.ts",
    '  applyEvent(step, call, { type: "allowed"',
    `const expiresAt = new Date(approval.rememberUntil ?? 0).toISOString();
     step.ledger.saveGrant({ id: "g", agent: "assistant", tool: call.tool, approved: question.input, expiresAt });
     applyEvent(step, call, { type: "allowed"`,
    "the requester had not approved",
  ],
  "the guard is given the input from before an edit": [
    "submit.ts",
    "{ input, ...final,",
    "{ ...final, input,",
    "had not approved",
  ],
  "a released write is not audited": [
    "outcomes.ts",
    'if (effect !== "read") notes',
    'if (effect !== "read" && !grantId) notes',
    "audit",
  ],
  "a run's end leaves its approved calls open": [
    "runs.ts",
    "if (call.runId === runId) apply",
    'if (call.runId === runId && call.state.is === "parked") apply',
    "something never ended",
  ],
  "a question is told before the inbox has it": [
    "submit.ts",
    'if (!announced) return { is: "needs_listing" };',
    "",
    "before the inbox had it",
  ],
  "an answer to a replaced question counts": [
    "answer.ts",
    " || call.authorizationId !== authorizationId",
    "",
    "before the inbox had it",
  ],
};
