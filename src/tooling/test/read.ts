import * as z from "zod";
import {
  type Locate,
  type Path,
  type Problem,
  Report,
} from "../../core/bundle/document/problem.ts";
import { readDocument } from "../../core/bundle/document/read.ts";
import { checkShape } from "../../core/bundle/document/shape.ts";
import { jsonObject } from "../../core/protocol/decision-requests.ts";
import { isJsonObject, type Json } from "../../core/protocol/json.ts";
import { idSchema } from "../../core/protocol/parse.ts";
import { callSchema, principalSchema, testCaseSchema } from "../explain/test-case.ts";

export interface LocatedTest {
  test: PolicyTest;
  locate: Locate;
}

export type PolicyTestResult = ({ ok: true } & LocatedTest) | { ok: false; problems: Problem[] };

/** Reads a test's YAML or JSON text. Its names are checked later, against its bundle. */
export function readPolicyTest(text: string): PolicyTestResult {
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
  const cases = written.flatMap((part, index): PolicyTest["cases"][number] | [] => {
    const path = ["cases", index];
    const isAboutRows = isJsonObject(part) && ("scope" in part || "rows" in part);
    return (
      (isAboutRows ? parse(rowsCaseSchema, part, path) : parse(callCaseSchema, part, path)) ?? []
    );
  });
  const { problems } = report;
  if (!head || problems.length > 0) return { ok: false, problems };
  return { ok: true, test: { ...head, cases }, locate };
}

const names = z.array(z.string());

/** `asks` is short for `{is: asks}`, and `[a, b]` for `{rows: [a, b]}`. */
function expand(written: unknown): unknown {
  if (typeof written === "string") return { is: written };
  return Array.isArray(written) ? { rows: written } : written;
}

const outcomeSchema = z.strictObject({
  is: z.enum(["free", "asks", "denied", "hidden"]),
  by: z.preprocess((it) => (typeof it === "string" ? [it] : it), names).optional(),
  code: z.string().optional(),
  redacts: names.optional(),
  requester: z.boolean().optional(),
  approvers: z
    .array(
      z.strictObject({
        roles: names.default([]),
        principals: names.optional(),
        count: z.int().min(1).default(1),
      }),
    )
    .optional(),
});

const rowsSchema = z.strictObject({
  rows: names,
  redacts: z.record(z.string(), names).optional(),
});

const { facts, results, totals, history, now } = testCaseSchema.shape;

const callCaseSchema = z.strictObject({
  name: z.string().optional(),
  call: callSchema,
  ...{ facts, results, totals, history, now },
  expect: z.record(z.string(), z.preprocess(expand, outcomeSchema)),
});

const rowsCaseSchema = z.strictObject({
  name: z.string().optional(),
  scope: z.strictObject({
    resourceType: idSchema,
    action: idSchema.default("read"),
    agent: idSchema.optional(),
  }),
  rows: z
    .array(
      z.strictObject({
        id: idSchema,
        tenantId: idSchema.default("default"),
        attributes: jsonObject.default({}),
      }),
    )
    .min(1, "must hold at least one row"),
  now,
  expect: z.record(z.string(), z.preprocess(expand, rowsSchema)),
});

/** Each case is then read by the schema of its kind, since a union's errors name no field. */
const headSchema = z.strictObject({
  bundle: z.string().min(1, "must not be empty").optional(),
  now,
  observing: names.default([]),
  principals: z
    .record(idSchema, principalSchema.extend({ id: idSchema.optional() }))
    .refine((all) => Object.keys(all).length > 0, "must name at least one principal"),
  cases: z.array(z.unknown()).min(1, "is empty, and a test with no case tests nothing"),
});

export type ExpectedOutcome = z.output<typeof outcomeSchema>;
export type ExpectedRows = z.output<typeof rowsSchema>;
export type CallCase = z.output<typeof callCaseSchema>;
export type RowsCase = z.output<typeof rowsCaseSchema>;

export interface PolicyTest extends Omit<z.output<typeof headSchema>, "cases"> {
  cases: (CallCase | RowsCase)[];
}
