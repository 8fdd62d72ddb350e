/** Whether a tool's `inputSchema` takes more or less. It proves only what one keyword at a time shows. */
import canonicalize from "canonicalize";
import { subschemasOf } from "../../core/policy/schema/prepare.ts";
import { isJsonObject, isSameJson, type Json, type JsonObject } from "../../core/protocol/json.ts";
import {
  type ChangeDetail,
  change,
  type Direction,
  directionOf,
  mapOf,
  paired,
  UNPROVEN,
  without,
} from "./change.ts";

const ANNOTATIONS = new Set([
  "title",
  "description",
  "examples",
  "default",
  "deprecated",
  "$comment",
]);
const UNORDERED = /^((all|any|one)Of|required|enum|type)$/;
const BOUND = /^(exclusiveM|m)(in|ax)(imum|Length|Items|Properties)$/;
/** Each only ever refuses, whatever stands beside it. */
const INDEPENDENT = /^(type|enum|const|pattern|format|multipleOf|uniqueItems|(all|any|one)Of|not)$/;
/** With these, tightening one place can loosen another. */
const ENTANGLED = /"(\$ref|\$recursiveRef|\$dynamicRef|patternProperties|unevaluated\w+)":/;
const REFERS_BY_POSITION = /"\$ref":"[^"]*\/\d/;

export function diffSchemas(
  was: JsonObject | undefined,
  now: JsonObject | undefined,
): ChangeDetail[] {
  if (isSameJson(was, now)) return [];
  if (!now) return change("widens", "no longer has an inputSchema, so it takes any input");
  if (!was) return change("narrows", "now has an inputSchema");

  const both = JSON.stringify([was, now]);
  const normalized = (schema: JsonObject, keepsNotes: boolean): Json => {
    const copy = JSON.parse(JSON.stringify(schema));
    normalize(copy, { keepsNotes, keepsOrder: REFERS_BY_POSITION.test(both) });
    return copy;
  };
  const areSame = (keepsNotes: boolean): boolean =>
    isSameJson(normalized(was, keepsNotes), normalized(now, keepsNotes));
  if (areSame(true)) return [];
  if (areSame(false)) return change("other", "describes its input differently");
  if (ENTANGLED.test(both)) return change("may_widen", `has an inputSchema that ${UNPROVEN}`);
  return compare(normalized(was, false), normalized(now, false), "input");
}

function normalize(schema: Json, options: { keepsNotes: boolean; keepsOrder: boolean }): void {
  if (!isJsonObject(schema)) return;
  for (const [, subschema] of subschemasOf(schema)) normalize(subschema, options);
  for (const [keyword, value] of Object.entries(schema)) {
    if (!options.keepsNotes && ANNOTATIONS.has(keyword)) delete schema[keyword];
    if (options.keepsOrder || !UNORDERED.test(keyword)) continue;
    schema[keyword] = JSON.parse(`[${textsOf(value).sort()}]`);
  }
}

function textsOf(value: Json): string[] {
  return (Array.isArray(value) ? value : [value]).map((it) => canonicalize(it) ?? "");
}

function compare(was: Json, now: Json, path: string): ChangeDetail[] {
  const [old, fresh] = [was === true ? {} : was, now === true ? {} : now];
  if (isSameJson(old, fresh)) return [];
  if (old === false) return change("widens", `now takes ${path}`);
  if (fresh === false) return change("narrows", `no longer takes ${path}`);
  if (!isJsonObject(old) || !isJsonObject(fresh)) {
    return change("may_widen", `has a schema for ${path} that ${UNPROVEN}`);
  }

  return paired(mapOf(old), mapOf(fresh)).flatMap(([keyword, a, b]): ChangeDetail[] => {
    if (isSameJson(a, b)) return [];
    if (keyword === "items") return compare(a ?? true, b ?? true, `${path}[]`);
    if (keyword === "additionalProperties") return compare(a ?? true, b ?? true, `${path}.*`);
    if (keyword === "properties") {
      const [listed, relisted] = [mapOf(isJsonObject(a) ? a : {}), mapOf(isJsonObject(b) ? b : {})];
      return paired(listed, relisted).flatMap(([name, x, y]) =>
        compare(
          x ?? old.additionalProperties ?? true,
          y ?? fresh.additionalProperties ?? true,
          `${path}.${name}`,
        ),
      );
    }
    const direction = directionOfKeyword(keyword, a, b);
    if (!direction) return [];
    const how =
      direction === "may_widen" ? UNPROVEN : direction === "widens" ? "is looser" : "is stricter";
    const message = `has a schema whose "${keyword}" for ${path} ${how}`;
    return [{ direction, message, was: canonicalize(a) ?? "none", now: canonicalize(b) ?? "none" }];
  });
}

function directionOfKeyword(keyword: string, was?: Json, now?: Json): Direction | undefined {
  const hasMore = (a: Json = [], b: Json = []): boolean =>
    without(textsOf(a), textsOf(b)).length > 0;
  if (keyword === "required") return directionOf(hasMore(was, now), hasMore(now, was));
  if (BOUND.test(keyword)) {
    const isFloor = /^(min|exclusiveMin)/.test(keyword);
    const none = isFloor ? -Infinity : Infinity;
    const [a, b] = [was ?? none, now ?? none];
    if (typeof a !== "number" || typeof b !== "number") return "may_widen";
    return b < a === isFloor ? "widens" : "narrows";
  }
  if (!INDEPENDENT.test(keyword)) return "may_widen";
  if (was === undefined) return "narrows";
  if (now === undefined) return "widens";
  const isChoice = keyword === "type" || keyword === "enum" || keyword === "anyOf";
  return isChoice ? directionOf(hasMore(now, was), hasMore(was, now)) : "may_widen";
}
