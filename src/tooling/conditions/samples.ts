/** The values that a search tries: at, beside and between the limits of conditions and schemas. */
import type { Schema } from "@cfworker/json-schema";
import {
  boundsOf,
  choicesOf,
  ITEM,
  type SchemaNode,
  type Step,
} from "../../core/bundle/validate/types/schema.ts";
import type { Type } from "../../core/bundle/validate/types/type.ts";
import type { Value } from "../../core/cel/index.ts";
import type { Json } from "../../core/protocol/json.ts";
import { sketchesOf } from "./sketches.ts";

/** For the choices of an `enum`, the items of a list and the characters of a string. */
export const MAX_SAMPLE_SIZE = 256;

const FORMAT_SAMPLES = new Map([
  ["email", "user@example.com"],
  ["hostname", "example.com"],
  ["uri", "https://example.com/"],
  ["uuid", "00000000-0000-4000-8000-000000000000"],
  ["date", "2030-01-31"],
  ["time", "09:00:00Z"],
  ["date-time", "2030-01-31T09:00:00Z"],
  ["duration", "PT1H"],
  ["ipv4", "192.0.2.1"],
  ["ipv6", "2001:db8::1"],
  ["json-pointer", "/example"],
]);

/** Each limit, and a number from every gap (a whole one too, if it has any). The simplest first. */
function numbersAround(limits: readonly number[], steps: readonly number[] = []): number[] {
  const sorted = [...new Set([0, ...limits])].sort((a, b) => a - b);
  const numbers = new Set([1, 0, -1]);
  for (const [index, limit] of sorted.entries()) {
    const next = sorted[index + 1] ?? limit;
    const middle = limit / 2 + next / 2;
    numbers
      .add(limit)
      .add(rounded(middle) > limit && rounded(middle) < next ? rounded(middle) : middle);
    // Adding 1 no longer changes a number this large.
    if (Math.abs(limit) > Number.MAX_SAFE_INTEGER) numbers.add(Math.sign(limit) * Number.MAX_VALUE);
    for (const step of [1, ...steps]) {
      const below = Math.floor(limit / step);
      for (const more of [-1, 0, 1]) numbers.add(rounded((below + more) * step));
    }
  }
  const rank = (n: number): number => (n < 0 ? 2 : 0) + (Number.isInteger(n) && n !== 0 ? 0 : 1);
  return [...numbers]
    .filter(Number.isFinite)
    .sort((a, b) => rank(a) - rank(b) || Math.abs(a) - Math.abs(b));
}

/** Drops the noise of binary fractions, as in 0.30000000000000004. */
function rounded(n: number): number {
  return Number.isInteger(n) ? n : Number(n.toPrecision(15));
}

/** One value of the type from each class that comparisons with the literals tell apart. */
export function representativesOf(
  { kinds, choices, range }: Type,
  literals: readonly Value[],
): Value[] {
  if (choices && choices.values.size <= MAX_SAMPLE_SIZE) return [...choices.values];
  const limits = [...literals.filter((it) => typeof it === "number"), ...(range?.bounds ?? [])];
  const texts = literals.filter((it) => typeof it === "string");
  const numbers = limits.length > 0 ? [...numbersAround(limits), Infinity, -Infinity] : [0];
  const byKind: Partial<Record<string, Value[]>> = {
    bool: [true, false],
    null: [null],
    double: numbers.filter((value) => range?.admits(value) ?? true),
    string: [...new Set(texts), `${texts.join("")} `],
  };
  // A list stands for whatever equals no literal and has no order.
  return (kinds ?? [...Object.keys(byKind), "list"]).flatMap((kind) => byKind[kind] ?? [[]]);
}

/** The numbers around a schema's own limits and those given. */
export function numbersFor({ variants }: SchemaNode, limits: readonly number[]): number[] {
  const listed = variants.flatMap((it) => choicesOf(it)?.slice(0, MAX_SAMPLE_SIZE) ?? []);
  const own = [...variants.flatMap(boundsOf), ...listed.filter((it) => typeof it === "number")];
  const steps = variants.flatMap(({ multipleOf: step }) =>
    // An integer that is a multiple of 1.5 is one of 3.
    step ? (Number.isInteger(step) ? [step] : [step, 2 * step, 10 * step]) : [],
  );
  return numbersAround([...limits, ...own], steps);
}

/** Nested schemas ask for the same samples many times over. */
const samplesByNode = new WeakMap<SchemaNode, Json[]>();

/** Small values that have whatever a schema requires. Not all of them fit it. */
export function samplesOf(node: SchemaNode): Json[] {
  const samples = samplesByNode.get(node) ?? node.variants.flatMap((it) => samplesIn(node, it));
  samplesByNode.set(node, samples);
  return samples;
}

function samplesIn(node: SchemaNode, variant: Schema): Json[] {
  const choices = choicesOf(variant);
  if (choices) return choices.slice(0, MAX_SAMPLE_SIZE);
  const sampleAt = (step: Step): Json => {
    const child = node.at(step, variant);
    return samplesOf(child).find((sample) => child.fits(sample)) ?? null;
  };
  const [type = "string"] = typesOf(variant);
  if (type === "object") {
    const names = (variant.required ?? []).flatMap((name) => [
      name,
      ...(variant.dependentRequired?.[name] ?? []),
    ]);
    return [Object.fromEntries(names.map((name) => [name, sampleAt(name)]))];
  }
  if (type === "array") {
    const length = Math.min(variant.minItems ?? 0, MAX_SAMPLE_SIZE);
    node.document.workLeft -= length * length;
    if (length === 0 || node.document.workLeft < 0) return [[]];
    const items = node.at(ITEM);
    const different = samplesOf(items).filter((sample) => items.fits(sample));
    return [Array(length).fill(sampleAt(ITEM)), different.slice(0, length)];
  }
  if (type === "string") return textsFor(variant);
  if (type === "boolean") return [false, true];
  return type === "null" ? [null] : numbersFor(node, []);
}

function textsFor({ pattern, format = "", minLength = 0, maxLength }: Schema): string[] {
  const sketched = pattern === undefined ? [] : sketchesOf(pattern).map(({ text }) => text);
  return [FORMAT_SAMPLES.get(format) ?? "example", ...sketched, "other"].map((text) =>
    text.padEnd(Math.min(minLength, MAX_SAMPLE_SIZE), text.at(-1) ?? "a").slice(0, maxLength),
  );
}

/** The types that a variant states, with null last, or else the one that its keywords suggest. */
export function typesOf(variant: Schema): string[] {
  if (variant.type) return [variant.type].flat().sort((a, b) => +(a === "null") - +(b === "null"));
  if (variant.properties || variant.required) return ["object"];
  if (variant.items) return ["array"];
  return (variant.minimum ?? variant.maximum) === undefined ? [] : ["number"];
}
