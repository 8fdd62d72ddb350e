import type { Outcome } from "../explain/outcome.ts";
import { outcomeInWords } from "../explain/words.ts";
import { type Difference, listOf } from "./difference.ts";
import type { ExpectedOutcome } from "./table.ts";

const DETAILS = ["by", "code", "redacts", "requester", "approvers"] as const;

/** Only the details that a case states are compared. One that states nothing expects a refusal. */
export function compareOutcome(
  expected: ExpectedOutcome | undefined,
  outcome: Outcome,
  mayObserve: boolean,
): Difference | undefined {
  const got = stated(outcome);
  const notes = [outcomeInWords(outcome).says];
  const said = expected ? spell(expected, expected) : "denied or hidden, as it is not listed";
  if (outcome.observed && !mayObserve) {
    notes.push("If that is meant, list the agent under `observing`.");
    return { expected: said, got: `${got.is}, but not enforced (mode: observe)`, notes };
  }
  const found = spell(got, expected ?? { is: got.is });
  const holds = expected ? said === found : got.is === "denied" || got.is === "hidden";
  return holds ? undefined : { expected: said, got: found, notes };
}

function stated(outcome: Outcome): ExpectedOutcome {
  const { is } = outcome;
  if (outcome.is === "hidden") return { is };
  if (outcome.is === "asks") {
    const { requester, approvers } = outcome.needs;
    const counted = approvers.map(({ roles, count = 1 }) => ({ roles: [...roles], count }));
    return { is, by: [...outcome.askedBy], requester, approvers: counted };
  }
  const by = outcome.ruleId === undefined ? [] : [outcome.ruleId];
  return outcome.is === "free"
    ? { is, by, redacts: outcome.redacts }
    : { is, by, code: outcome.code };
}

function spell(outcome: ExpectedOutcome, asIn: ExpectedOutcome): string {
  const { by, code, redacts, requester, approvers } = outcome;
  const details = {
    by: by && listOf(by),
    code,
    redacts: redacts && listOf(redacts),
    requester,
    approvers: approvers && listOf(approvers.map((it) => `${it.count} of ${listOf(it.roles)}`)),
  };
  const shown = DETAILS.filter((key) => asIn[key] !== undefined && details[key] !== undefined);
  return [outcome.is, ...shown.map((key) => `${key}: ${details[key]}`)].join(", ");
}
