/**
 * Applies a schema to a value within a budget of steps. The library checks the keywords that look at
 * one value alone. It cannot be stopped or given another regex engine, so the rest is applied here.
 */
import { type Schema, validate } from "@cfworker/json-schema";
import canonicalize from "canonicalize";
import { spend, spendOnText, withinBudget } from "../../cel/budget.ts";
import type { ConditionError } from "../../cel/index.ts";
import { spendOnCompiling } from "../../cel/regex.ts";
import { isJsonObject, type Json, type JsonObject } from "../../protocol/json.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { compileSchemaPattern, type PatternTest } from "./pattern.ts";
import { repairPattern } from "./pattern-syntax.ts";
import type { PreparedSchema, Subschema } from "./prepare.ts";

type Key = string | number;

export interface Violation {
  path: Key[];
  keyword: string;
  /** In the library's words, which may quote the value. */
  error: string;
}

/** One application of a schema to a value. */
interface SchemaVisit {
  lookup: PreparedSchema["lookup"];
  /** The value's keys or indexes that some keyword has covered, for `unevaluated…`. */
  covered: Set<Key>;
  /** The outermost schema with `$recursiveAnchor`. */
  anchor?: Schema;
}

interface CompiledPart {
  assertions: Schema;
  steps: number;
  pattern: PatternTest | undefined;
  patternProperties: [PatternTest, Subschema][];
}

const ASSERTIONS = new Set([
  ...["type", "const", "enum", "format", "minLength", "maxLength", "minItems", "maxItems"],
  ...["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"],
  ...["required", "dependentRequired", "minProperties", "maxProperties"],
]);
const STEPS_PER_VISIT = 6;
/** An `enum` or a `required` costs more the longer it is. */
const CHARACTERS_PER_STEP = 256;

const compiledParts = new WeakMap<Schema, CompiledPart>();

/** The first violation, if there is one, or an error if the value could not be checked. */
export function findViolation(
  value: Json,
  schema: Subschema,
  lookup: SchemaVisit["lookup"],
): Violation | ConditionError | undefined {
  return withinBudget(
    () => check(value, schema, { lookup, covered: new Set() }),
    undefined,
    LIMITS.schemaSteps,
  );
}

function violation(keyword: string, error = ""): Violation {
  return { path: [], keyword, error };
}

function compilePart(schema: Schema): CompiledPart {
  const assertions = Object.fromEntries(
    Object.entries(schema).filter(([key]) => ASSERTIONS.has(key)),
  );
  const part: CompiledPart = {
    assertions,
    steps: STEPS_PER_VISIT + Math.floor(JSON.stringify(assertions).length / CHARACTERS_PER_STEP),
    pattern: schema.pattern === undefined ? undefined : compileSchemaPattern(schema.pattern),
    patternProperties: Object.entries(schema.patternProperties ?? {}).map(([source, it]) => [
      compileSchemaPattern(repairPattern(source)),
      it,
    ]),
  };
  compiledParts.set(schema, part);
  return part;
}

function check(
  value: Json,
  schema: Subschema | undefined,
  outer: SchemaVisit,
): Violation | undefined {
  if (schema === undefined || schema === true) return undefined;
  if (schema === false) return violation("false");
  const part = compiledParts.get(schema) ?? compilePart(schema);
  spend(part.steps);
  if (typeof value === "string") {
    spendOnText(value.length);
    if (schema.format === "regex") spendOnCompiling(value);
  } else if (isJsonObject(value)) spend(Object.keys(value).length);

  const [failed] = validate(value, part.assertions, "2020-12", outer.lookup).errors;
  if (failed) return violation(failed.keyword, failed.error);
  if (typeof value === "string" && part.pattern?.(value) === false) {
    return violation("pattern", "String does not match pattern.");
  }
  const anchor = outer.anchor ?? (schema.$recursiveAnchor ? schema : undefined);
  const visit: SchemaVisit = { lookup: outer.lookup, covered: new Set(), anchor };
  const found =
    checkInPlace(value, schema, visit) ??
    (Array.isArray(value) ? checkItems(value, schema, visit) : undefined) ??
    (isJsonObject(value) ? checkProperties(value, schema, part, visit) : undefined);
  if (!found) for (const key of visit.covered) outer.covered.add(key);
  return found;
}

/** The keywords that apply other schemas to the same value. */
function checkInPlace(value: Json, schema: Schema, visit: SchemaVisit): Violation | undefined {
  const { lookup, anchor } = visit;
  const fits = (other: Subschema): boolean => !check(value, other, visit);
  const all: (Subschema | undefined)[] = [...(schema.allOf ?? [])];
  if (schema.$ref !== undefined) all.unshift(lookup[schema.__absolute_ref__ ?? ""] ?? false);
  if (schema.$recursiveRef === "#")
    all.push(anchor ?? lookup[schema.__absolute_recursive_ref__ ?? ""] ?? false);
  if (schema.if !== undefined) all.push(fits(schema.if) ? schema.then : schema.else);
  for (const dependents of [schema.dependentSchemas, schema.dependencies]) {
    if (!dependents || !isJsonObject(value)) continue;
    for (const [key, other] of Object.entries(dependents)) {
      if (Object.hasOwn(value, key)) all.push(Array.isArray(other) ? { required: other } : other);
    }
  }
  for (const other of all) {
    const found = check(value, other, visit);
    if (found) return found;
  }
  if (schema.not !== undefined && fits(schema.not))
    return violation("not", 'Instance matched "not" schema.');
  // Every branch that fits covers its keys, so none is skipped for a value that has keys.
  const hasKeys = typeof value === "object";
  if (schema.anyOf && !(hasKeys ? schema.anyOf.filter(fits).length > 0 : schema.anyOf.some(fits))) {
    return violation("anyOf", "Instance does not match any subschemas.");
  }
  const matches = schema.oneOf?.filter(fits).length ?? 1;
  if (matches === 1) return undefined;
  return violation("oneOf", `Instance does not match exactly one subschema (${matches} matches).`);
}

function checkChild(
  key: Key,
  value: Json,
  schema: Subschema | undefined,
  visit: SchemaVisit,
): Violation | undefined {
  if (schema === undefined) return undefined;
  const found = check(value, schema, { ...visit, covered: new Set() });
  if (found) found.path.unshift(key);
  else visit.covered.add(key);
  return found;
}

function checkProperties(
  value: JsonObject,
  schema: Schema,
  part: CompiledPart,
  visit: SchemaVisit,
): Violation | undefined {
  const { properties = {}, propertyNames, additionalProperties, unevaluatedProperties } = schema;
  for (const [key, item] of Object.entries(value)) {
    if (check(key, propertyNames, visit)) return violation("propertyNames");
    const own = part.patternProperties.filter(([test]) => test(key)).map(([, it]) => it);
    if (Object.hasOwn(properties, key)) own.unshift(properties[key] ?? true);
    const rest =
      additionalProperties ?? (visit.covered.has(key) ? undefined : unevaluatedProperties);
    for (const other of own.length > 0 ? own : [rest]) {
      const found = checkChild(key, item, other, visit);
      if (found) return found;
    }
  }
  return undefined;
}

function checkItems(value: Json[], schema: Schema, visit: SchemaVisit): Violation | undefined {
  const { items, prefixItems, additionalItems, unevaluatedItems, contains } = schema;
  const { minContains = 1, maxContains = Infinity } = schema;
  let contained = 0;
  for (const [index, item] of value.entries()) {
    spend(1);
    if (contains !== undefined && !checkChild(index, item, contains, visit)) contained++;
    const own =
      prefixItems?.[index] ??
      (Array.isArray(items) ? (items[index] ?? additionalItems) : items) ??
      (visit.covered.has(index) ? undefined : unevaluatedItems);
    const found = checkChild(index, item, own, visit);
    if (found) return found;
  }
  if (contains !== undefined && contained < minContains) return violation("contains");
  if (contains !== undefined && contained > maxContains) return violation("maxContains");
  return schema.uniqueItems && hasDuplicates(value) ? violation("uniqueItems") : undefined;
}

function hasDuplicates(items: Json[]): boolean {
  const texts = items.map((item) => {
    const text = (typeof item === "object" ? canonicalize(item) : JSON.stringify(item)) ?? "";
    spend(text.length);
    return text;
  });
  return new Set(texts).size < items.length;
}
