import { isDeepStrictEqual } from "node:util";
import { tests } from "@bufbuild/cel-spec/testdata/conformance.js";
import { expect, test } from "vitest";
import { ConditionError, compileCondition, parseCondition } from "../../../src/core/cel/index.ts";
import { parseDuration, parseTimestamp } from "../../../src/core/cel/time.ts";
import { Uint } from "../../../src/core/cel/values.ts";

/** A value in the JSON form of `cel.expr.Value`. */
interface SpecValue {
  int64Value?: string;
  uint64Value?: string;
  doubleValue?: number | string;
  stringValue?: string;
  boolValue?: boolean;
  nullValue?: unknown;
  listValue?: { values?: SpecValue[] };
  mapValue?: { entries?: { key: SpecValue; value: SpecValue }[] };
  objectValue?: { "@type": string; value: string };
}

interface SpecCase {
  name: string;
  expr: string;
  bindings?: Record<string, { value: SpecValue }>;
  value?: SpecValue;
  typedResult?: { result?: SpecValue };
  evalError?: unknown;
  checkOnly?: boolean;
}

class NotJson extends Error {}

function fromSpec(value: SpecValue): unknown {
  if (value.int64Value !== undefined) return BigInt(value.int64Value);
  if (value.uint64Value !== undefined) return new Uint(BigInt(value.uint64Value));
  if (value.doubleValue !== undefined) return Number(value.doubleValue);
  if ("nullValue" in value) return null;
  if (value.listValue) return (value.listValue.values ?? []).map(fromSpec);
  if (value.mapValue) {
    const map = Object.create(null);
    for (const entry of value.mapValue.entries ?? []) {
      if (entry.key.stringValue === undefined) throw new NotJson();
      map[entry.key.stringValue] = fromSpec(entry.value);
    }
    return map;
  }
  const message = value.objectValue;
  if (message?.["@type"].endsWith(".Duration")) return parseDuration(message.value);
  if (message?.["@type"].endsWith(".Timestamp")) return parseTimestamp(message.value);
  const scalar = value.stringValue ?? value.boolValue;
  if (scalar === undefined) throw new NotJson();
  return scalar;
}

function casesOf(suite: typeof tests, path: string[]): SpecCase[] {
  return [
    ...(suite.tests ?? []).map(({ original }) => ({
      ...(original as unknown as SpecCase),
      name: [...path, original.name].join("/"),
    })),
    ...(suite.suites ?? []).flatMap((inner) => casesOf(inner, [...path, inner.name])),
  ];
}

function outcomeOf(spec: SpecCase): "agrees" | "differs" | "refused" | "not JSON" | "no result" {
  if (spec.checkOnly) return "no result";
  const bindings = Object.entries(spec.bindings ?? {});
  const parsed = parseCondition(spec.expr, Object.keys(spec.bindings ?? {}));
  if (!parsed.ok) return "refused";
  try {
    const scope = Object.fromEntries(bindings.map(([name, { value }]) => [name, fromSpec(value)]));
    const result = compileCondition(parsed.expr).evaluate(scope);
    const agrees = spec.evalError
      ? result instanceof ConditionError
      : isDeepStrictEqual(
          result,
          fromSpec(spec.value ?? spec.typedResult?.result ?? { boolValue: true }),
        );
    return agrees ? "agrees" : "differs";
  } catch (error) {
    if (error instanceof NotJson) return "not JSON";
    throw error;
  }
}

const DIFFERENCES = {
  "namespace/namespace/self_eval_container_lookup": "there are no containers, so y is never x.y",
  "namespace/namespace/self_eval_container_lookup_unchecked": "the same, unchecked",
};

test("a condition that is accepted means what the CEL specification says", () => {
  const outcomes = Object.groupBy(casesOf(tests, []), outcomeOf);
  const counts = Object.entries(outcomes).map(([outcome, cases]) => [outcome, cases.length]);
  expect(Object.fromEntries(counts)).toEqual({
    agrees: 958,
    differs: 2,
    refused: 1325,
    "not JSON": 34,
    "no result": 25,
  });
  expect(outcomes.differs?.map((spec) => spec.name)).toEqual(Object.keys(DIFFERENCES));
});
