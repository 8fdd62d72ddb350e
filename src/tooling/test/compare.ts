import { matches } from "../../core/cel/query/matches.ts";
import type { PermissionScope } from "../../core/protocol/scope.ts";
import type { PolicyOutcome } from "../explain/outcome.ts";
import type { ResourceCall } from "../explain/test-case.ts";
import { outcomeInWords } from "../explain/words.ts";
import type { ExpectedOutcome, ExpectedRows, RowsCase } from "./read.ts";

/** What a case expected and what it got, in the same words, so that they can be compared as text. */
export interface Difference {
  expected: string;
  got: string;
  /** Why it got that. */
  notes: string[];
}

export function listOf(names: readonly string[]): string {
  return `[${[...new Set(names)].sort().join(", ")}]`;
}

const DETAILS = ["by", "code", "redacts", "requester", "approvers"] as const;

/** Only the details that a case states are compared. One that states nothing expects a refusal. */
export function compareOutcome(
  expected: ExpectedOutcome | undefined,
  outcome: PolicyOutcome,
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

function stated(outcome: PolicyOutcome): ExpectedOutcome {
  const { is } = outcome;
  if (outcome.is === "hidden") return { is };
  if (outcome.is === "asks") {
    const { requester, approvers } = outcome.needs;
    const counted = approvers.map(({ roles, principals, count = 1 }) => ({
      roles: [...roles],
      principals,
      count,
    }));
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
    approvers:
      approvers &&
      listOf(
        approvers.map(
          ({ count, roles, principals }) =>
            `${count} of ${listOf(roles)}${principals ? ` or the principals ${listOf(principals)}` : ""}`,
        ),
      ),
  };
  const shown = DETAILS.filter((key) => asIn[key] !== undefined && details[key] !== undefined);
  return [outcome.is, ...shown.map((key) => `${key}: ${details[key]}`)].join(", ");
}

type TestRow = RowsCase["rows"][number];

export function rowCall({ scope }: RowsCase, row: TestRow): ResourceCall {
  const { agent, action, resourceType: type } = scope;
  return { agent, action, resource: { type, ...row } };
}

/** A principal that is not listed must get no row. */
export function compareRows(
  expected: ExpectedRows | undefined,
  scope: PermissionScope,
  rows: readonly TestRow[],
): Difference | undefined {
  const visible = rows.filter((row) => matches(scope, row));
  const redactedFrom = (row: TestRow): string[] =>
    scope.redactions.flatMap(({ filter, fields }) =>
      matches({ ...scope, filter }, row) ? fields : [],
    );
  const got: ExpectedRows = {
    rows: visible.map(({ id }) => id),
    redacts:
      expected?.redacts && Object.fromEntries(visible.map((it) => [it.id, redactedFrom(it)])),
  };
  const wanted = expected ?? { rows: [] };
  if (spellRows(wanted) === spellRows(got)) return undefined;
  const notes = [
    ...surplus("Visible, and should not be", got.rows, wanted.rows),
    ...surplus("Missing", wanted.rows, got.rows),
  ];
  const said = expected ? spellRows(expected) : "no row, as it is not listed";
  return { expected: said, got: spellRows(got), notes };
}

function spellRows({ rows, redacts }: ExpectedRows): string {
  if (!redacts) return `rows: ${listOf(rows)}`;
  const cuts = Object.entries(redacts)
    .filter(([, fields]) => fields.length > 0)
    .map(([id, fields]) => `${listOf(fields)} from ${id}`);
  return `rows: ${listOf(rows)}, redacts: ${listOf(cuts)}`;
}

function surplus(label: string, ids: readonly string[], others: readonly string[]): string[] {
  const known = new Set(others);
  const extra = ids.filter((id) => !known.has(id));
  return extra.length > 0 ? [`${label}: ${extra.join(", ")}`] : [];
}
