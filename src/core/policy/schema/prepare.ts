import { dereference, type Schema } from "@cfworker/json-schema";
import { isJsonObject, type Json, type JsonObject } from "../../protocol/json.ts";
import { repairPattern } from "./pattern-syntax.ts";

export type Subschema = Schema | boolean;

export interface PreparedSchema {
  /** Every subschema, by the URI that a `$ref` would use. */
  lookup: Record<string, Subschema>;
  root: Schema;
}

export const SCHEMA_LISTS = ["allOf", "anyOf", "oneOf", "prefixItems"];
export const SCHEMA_MAPS = [
  ...["properties", "patternProperties", "dependentSchemas", "dependencies"],
  ...["$defs", "definitions"],
];
const ONE_SCHEMA = [
  ...["not", "if", "then", "else", "contains", "propertyNames", "items", "additionalItems"],
  ...["additionalProperties", "unevaluatedItems", "unevaluatedProperties"],
];
/** What these hold is data, however much it looks like a schema. */
const DATA = ["const", "enum", "default", "examples", "dependentRequired"];
/** Besides `type` and `enum`, the keywords that can refuse a null. */
const MAY_REFUSE_NULL = ["const", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"];

/**
 * A copy in draft 2020-12, whether it was written in that, in draft 4 or in OpenAPI 3.0.
 * Throws if the schema's ids or references are not valid URIs.
 */
export function prepareSchema(schema: JsonObject): PreparedSchema {
  // In draft 4, `id` is the base of references. zod and others write it as a mere label.
  try {
    const prepared = prepare(schema, { keepIds: true });
    if (danglingRefsOf(prepared).length === 0) return prepared;
  } catch {
    // If `id` was not the cause, the next try throws too.
  }
  return prepare(schema, { keepIds: false });
}

export function danglingRefsOf({ lookup }: PreparedSchema): string[] {
  return Object.values(lookup).flatMap((part) =>
    typeof part === "object" &&
    part.$ref !== undefined &&
    lookup[part.__absolute_ref__ ?? ""] === undefined
      ? [part.$ref]
      : [],
  );
}

/** The schemas directly inside one, each with the keys that lead to it. */
export function* subschemasOf(schema: JsonObject): Generator<[(string | number)[], Json]> {
  for (const [keyword, value] of Object.entries(schema)) {
    if (Array.isArray(value) && (keyword === "items" || SCHEMA_LISTS.includes(keyword))) {
      for (const [index, item] of value.entries()) yield [[keyword, index], item];
    } else if (ONE_SCHEMA.includes(keyword)) {
      yield [[keyword], value];
    } else if (isJsonObject(value) && SCHEMA_MAPS.includes(keyword)) {
      for (const [name, item] of Object.entries(value)) {
        if (keyword !== "dependencies" || !Array.isArray(item)) yield [[keyword, name], item];
      }
    }
  }
}

function prepare(schema: JsonObject, { keepIds }: { keepIds: boolean }): PreparedSchema {
  // The library writes its own properties into a schema, so it gets a copy with no shared parts.
  const root = JSON.parse(JSON.stringify(schema));
  const parts = [...partsOf(root)];
  for (const part of parts) {
    if (!keepIds && typeof part.id === "string") delete part.id;
    modernize(part);
  }
  const lookup = dereference(root);
  // This moves subschemas, so it comes after references have been resolved by their paths.
  for (const part of parts) if (part.nullable === true) admitNull(part);
  return { root, lookup };
}

/** Includes what unknown keywords hold, such as `components`, since a `$ref` can point there. */
function* partsOf(value: Json): Generator<JsonObject> {
  if (Array.isArray(value)) for (const item of value) yield* partsOf(item);
  if (!isJsonObject(value)) return;
  yield value;
  for (const [keyword, held] of Object.entries(value)) {
    if (DATA.includes(keyword)) continue;
    yield* partsOf(
      SCHEMA_MAPS.includes(keyword) && isJsonObject(held) ? Object.values(held) : held,
    );
  }
}

function modernize(part: JsonObject): void {
  // The library would read ids and references in it.
  delete part.example;
  // "url" is no standard format, and the library's expression for it takes exponential time.
  if (part.format === "url") part.format = "uri";
  if (typeof part.pattern === "string") part.pattern = repairPattern(part.pattern);
  for (const [bound, exclusive] of [
    ["minimum", "exclusiveMinimum"],
    ["maximum", "exclusiveMaximum"],
  ] as const) {
    if (part[exclusive] === true && part[bound] !== undefined) part[exclusive] = part[bound];
    else if (typeof part[exclusive] === "boolean") delete part[exclusive];
  }
  if (part.nullable === true && part.$ref !== undefined) {
    part.allOf = [...(Array.isArray(part.allOf) ? part.allOf : []), { $ref: part.$ref }];
    delete part.$ref;
  }
}

function admitNull(part: JsonObject): void {
  if (part.type !== undefined) part.type = [...new Set([part.type, "null"].flat())];
  if (Array.isArray(part.enum)) part.enum = [...new Set([...part.enum, null])];
  const moved = Object.entries(part).filter(([keyword]) => MAY_REFUSE_NULL.includes(keyword));
  if (moved.length === 0) return;
  for (const [keyword] of moved) delete part[keyword];
  part.anyOf = [Object.fromEntries(moved), { type: "null" }];
}
