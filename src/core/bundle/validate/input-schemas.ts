import * as z from "zod";
import { ConditionError } from "../../cel/index.ts";
import { isPattern, repairPattern } from "../../policy/schema/pattern-syntax.ts";
import {
  danglingRefsOf,
  prepareSchema,
  SCHEMA_LISTS,
  SCHEMA_MAPS,
  subschemasOf,
} from "../../policy/schema/prepare.ts";
import { findViolation } from "../../policy/schema/validate.ts";
import { isJsonObject, type Json, type JsonObject } from "../../protocol/json.ts";
import type { Path, Report } from "../document/problem.ts";
import { checkShape } from "../document/shape.ts";
import type { Outline } from "./outline.ts";

const TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"];

const pattern = z
  .string()
  .refine(
    (source) => isPattern(repairPattern(source)),
    "is not a valid regular expression in Unicode mode",
  );
const typeName = z.enum(TYPES);

/** One level of a schema. The validator would skip a malformed keyword, and so enforce nothing. */
const keywords = z
  .looseObject({
    ...each(["$ref", "$id", "$anchor", "format"], z.string()),
    ...each(["minimum", "maximum"], z.number()),
    // Draft 4 and OpenAPI 3.0 write these as flags on `minimum` and `maximum`.
    ...each(
      ["exclusiveMinimum", "exclusiveMaximum"],
      z.union([z.number(), z.boolean()], "must be a number"),
    ),
    ...each(["minLength", "maxLength", "minItems", "maxItems"], z.int().min(0)),
    ...each(["minProperties", "maxProperties", "minContains", "maxContains"], z.int().min(0)),
    ...each(SCHEMA_LISTS, z.array(z.unknown()).min(1, "must not be an empty list")),
    ...each(SCHEMA_MAPS, z.record(z.string(), z.unknown())),
    type: z.union(
      [typeName, z.array(typeName)],
      `must be one of ${TYPES.join(", ")}, or a list of them`,
    ),
    enum: z.array(z.unknown()),
    required: z.array(z.string()),
    dependentRequired: z.record(z.string(), z.array(z.string())),
    multipleOf: z.number().positive(),
    uniqueItems: z.boolean(),
    pattern,
    patternProperties: z.record(pattern, z.unknown()),
    $dynamicRef: z.never("is not supported; use $ref"),
  })
  .partial();

export function checkInputSchemas({ tools }: Outline, report: Report): void {
  for (const { spec, path } of tools) {
    if (!spec.inputSchema) continue;
    const schema = spec.inputSchema as JsonObject;
    const at = [...path, "inputSchema"];
    const problem = checkKeywords(schema, at, report) && findReferenceProblem(schema);
    if (problem) report.error("invalid_input_schema", at, problem, "key");
  }
}

/** Returns whether the schema is well formed throughout. */
function checkKeywords(schema: Json, path: Path, report: Report): boolean {
  if (typeof schema === "boolean") return true;
  if (!isJsonObject(schema)) {
    report.error("invalid_input_schema", path, "a schema is a mapping, such as {type: string}");
    return false;
  }
  let sound = keywords.safeParse(schema).success;
  if (!sound) checkShape(keywords, schema, report, path);
  for (const [steps, subschema] of subschemasOf(schema)) {
    sound = checkKeywords(subschema, [...path, ...steps], report) && sound;
  }
  return sound;
}

function findReferenceProblem(schema: JsonObject): string | undefined {
  try {
    const prepared = prepareSchema(schema);
    const [dangling] = danglingRefsOf(prepared);
    if (dangling !== undefined)
      return `the $ref "${dangling}" leads nowhere in this schema; none is fetched`;
    // A reference that leads back to itself overflows the stack on any value.
    const { lookup } = prepared;
    const isEndless = Object.values(lookup).some(
      (part) =>
        typeof part === "object" &&
        part.$ref !== undefined &&
        findViolation(
          null,
          { $ref: part.$ref, __absolute_ref__: part.__absolute_ref__ },
          lookup,
        ) instanceof ConditionError,
    );
    return isEndless ? "a $ref of this schema leads back to itself without end" : undefined;
  } catch {
    return "an $id or $ref of this schema is not a valid URI, or an $id is used twice";
  }
}

/** Deletes each keyword that the check would refuse, and gives their paths. The rest still applies. */
export function removeUnsoundKeywords(schema: JsonObject): Path[] {
  const removed: Path[] = [];
  function visit(part: JsonObject, path: Path, faultsOf: (part: JsonObject) => string[]): void {
    for (const keyword of new Set(faultsOf(part))) {
      delete part[keyword];
      // Without the patterns, the properties that they allowed would count as additional.
      if (keyword === "patternProperties") delete part.additionalProperties;
      removed.push([...path, keyword]);
    }
    for (const [steps, child] of subschemasOf(part)) {
      if (isJsonObject(child)) visit(child, [...path, ...steps], faultsOf);
      else if (typeof child !== "boolean") {
        const [keyword = "", key] = steps;
        if (key === undefined) delete part[keyword];
        else (part[keyword] as JsonObject)[key] = true;
        removed.push([...path, ...steps]);
      }
    }
  }
  visit(
    schema,
    [],
    (part) => keywords.safeParse(part).error?.issues.map(({ path }) => String(path[0])) ?? [],
  );
  if (!canPrepare(schema)) visit(schema, [], (part) => ("$id" in part ? ["$id"] : []));
  const dangling: Json[] = canPrepare(schema) ? danglingRefsOf(prepareSchema(schema)) : [];
  visit(schema, [], ({ $ref = null }) => (dangling.includes($ref) ? ["$ref"] : []));
  return removed;
}

function canPrepare(schema: JsonObject): boolean {
  try {
    prepareSchema(schema);
    return true;
  } catch {
    return false;
  }
}

function each(names: readonly string[], schema: z.ZodType): Record<string, z.ZodType> {
  return Object.fromEntries(names.map((name) => [name, schema]));
}
