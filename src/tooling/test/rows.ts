import { matches } from "../../core/cel/query/matches.ts";
import type { PermissionScope } from "../../core/protocol/scope.ts";
import type { ResourceCall } from "../explain/situation.ts";
import { type Difference, listOf } from "./difference.ts";
import type { ExpectedRows, RowsCase } from "./table.ts";

type Row = RowsCase["rows"][number];

export function rowCall({ scope }: RowsCase, row: Row): ResourceCall {
  const { agent, action, resourceType: type } = scope;
  return { agent, action, resource: { type, ...row } };
}

/** A principal that is not listed must get no row. */
export function compareRows(
  expected: ExpectedRows | undefined,
  scope: PermissionScope,
  rows: readonly Row[],
): Difference | undefined {
  const visible = rows.filter((row) => matches(scope, row));
  const redactedFrom = (row: Row): string[] =>
    scope.redactions.flatMap(({ filter, fields }) =>
      matches({ ...scope, filter }, row) ? fields : [],
    );
  const got: ExpectedRows = {
    rows: visible.map(({ id }) => id),
    redacts:
      expected?.redacts && Object.fromEntries(visible.map((it) => [it.id, redactedFrom(it)])),
  };
  const wanted = expected ?? { rows: [] };
  if (spell(wanted) === spell(got)) return undefined;
  const notes = [
    ...surplus("Visible, and should not be", got.rows, wanted.rows),
    ...surplus("Missing", wanted.rows, got.rows),
  ];
  const said = expected ? spell(expected) : "no row, as it is not listed";
  return { expected: said, got: spell(got), notes };
}

function spell({ rows, redacts }: ExpectedRows): string {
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
