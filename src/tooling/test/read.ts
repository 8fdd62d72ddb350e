import type * as z from "zod";
import {
  type Locate,
  type Path,
  type Problem,
  Report,
} from "../../core/bundle/document/problem.ts";
import { readDocument } from "../../core/bundle/document/read.ts";
import { checkShape } from "../../core/bundle/document/shape.ts";
import { isJsonObject, type Json } from "../../core/protocol/json.ts";
import { callCaseSchema, headSchema, rowsCaseSchema, type Table } from "./table.ts";

export interface LocatedTable {
  table: Table;
  locate: Locate;
}

export type TableResult = ({ ok: true } & LocatedTable) | { ok: false; problems: Problem[] };

/** Reads a table's YAML or JSON text. Its names are checked later, against its bundle. */
export function readTable(text: string): TableResult {
  const document = readDocument(text);
  if (!document.ok) return document;
  const { value, locate } = document;
  const report = new Report(locate);

  function parse<T>(schema: z.ZodType<T>, part: Json, path: Path): T | undefined {
    const { data, success } = schema.safeParse(part);
    if (!success) checkShape(schema, part, report, path);
    return data;
  }

  const head = parse(headSchema, value, []);
  const written = isJsonObject(value) && Array.isArray(value.cases) ? value.cases : [];
  const cases = written.flatMap((part, index): Table["cases"][number] | [] => {
    const path = ["cases", index];
    const isAboutRows = isJsonObject(part) && ("scope" in part || "rows" in part);
    return (
      (isAboutRows ? parse(rowsCaseSchema, part, path) : parse(callCaseSchema, part, path)) ?? []
    );
  });
  const { problems } = report;
  if (!head || problems.length > 0) return { ok: false, problems };
  return { ok: true, table: { ...head, cases }, locate };
}
