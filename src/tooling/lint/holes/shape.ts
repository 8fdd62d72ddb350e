import type { Schema } from "@cfworker/json-schema";
import { type PreparedSchema, prepareSchema } from "../../../core/policy/schema/prepare.ts";
import { findViolation } from "../../../core/policy/schema/validate.ts";
import type { Json, JsonObject } from "../../../core/protocol/json.ts";
import { numbersAround } from "./boundaries.ts";
import { ITEM, type Step } from "./field.ts";
import { sketchesOf } from "./text-test.ts";

type Subschema = Schema | boolean;

const MAX_VARIANTS = 8;
const MAX_DEPTH = 12;
/** For the items of a list and the characters of a string. */
export const MAX_SAMPLE_SIZE = 256;
/** What a schema may cost to read, in subschemas visited and values made. References multiply both. */
const MAX_WORK = 5000;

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

interface Document {
  readonly lookup: PreparedSchema["lookup"];
  workLeft: number;
}

/** What a schema allows at one place. It proposes values; only the validator accepts them. */
export class Shape {
  /** The schema with its references followed, once for each branch of its `anyOf` and the like. */
  readonly variants: readonly Schema[];
  readonly #schema: Subschema;
  readonly #document: Document;
  readonly #depth: number;
  readonly #children = new Map<Step, Shape>();
  #samples: Json[] | undefined;

  /** Throws if the schema's ids or references are not valid URIs. */
  static of(schema: JsonObject): Shape {
    const { root, lookup } = prepareSchema(schema);
    return new Shape(root, { lookup, workLeft: MAX_WORK }, 0);
  }

  private constructor(schema: Subschema, document: Document, depth: number) {
    this.#schema = schema;
    this.#document = document;
    this.#depth = depth;
    this.variants = variantsOf(schema, document, depth);
  }

  fits(value: unknown): boolean {
    return !findViolation(value as Json, this.#schema, this.#document.lookup);
  }

  is(type: string): boolean {
    return this.variants.some((variant) => typesOf(variant).includes(type));
  }

  at(step: Step): Shape {
    const known = this.#children.get(step);
    if (known) return known;
    const child = this.#inner(this.variants.map((variant) => subschemaAt(variant, step)));
    this.#children.set(step, child);
    return child;
  }

  /** The numbers at, beside and between the schema's own limits and those given. */
  numbers(limits: readonly number[]): number[] {
    const own = this.variants.flatMap((it) => [
      ...[it.minimum, it.exclusiveMinimum, it.maximum, it.exclusiveMaximum, it.const],
      ...(it.enum ?? []).slice(0, MAX_SAMPLE_SIZE),
    ]);
    const steps = this.variants.flatMap(({ multipleOf: step }) =>
      // An integer that is a multiple of 1.5 is one of 3.
      step ? (Number.isInteger(step) ? [step] : [step, 2 * step, 10 * step]) : [],
    );
    return numbersAround([...limits, ...own.filter((it) => typeof it === "number")], steps);
  }

  /** Small values that hold whatever is required. */
  get samples(): Json[] {
    this.#samples ??= this.variants.flatMap((variant) => this.#samplesOf(variant));
    return this.#samples;
  }

  #inner(options: Subschema[]): Shape {
    const schema = options.length === 1 ? (options[0] as Subschema) : { anyOf: options };
    return new Shape(schema as Subschema, this.#document, this.#depth + 1);
  }

  #samplesOf(variant: Schema): Json[] {
    if (variant.const !== undefined) return [variant.const];
    if (variant.enum) return variant.enum.slice(0, MAX_SAMPLE_SIZE);
    const sampleAt = (step: Step): Json => {
      const shape =
        this.variants.length === 1 ? this.at(step) : this.#inner([subschemaAt(variant, step)]);
      return shape.samples.find((sample) => shape.fits(sample)) ?? null;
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
      this.#document.workLeft -= length * length;
      if (length === 0 || this.#document.workLeft < 0) return [[]];
      const items = this.at(ITEM);
      const different = items.samples.filter((sample) => items.fits(sample)).slice(0, length);
      return [Array(length).fill(sampleAt(ITEM)), different];
    }
    if (type === "string") return textsFor(variant);
    if (type === "boolean") return [false, true];
    return type === "null" ? [null] : this.numbers([]);
  }
}

export const ANY_SHAPE = Shape.of({});

function textsFor({ pattern, format = "", minLength = 0, maxLength }: Schema): string[] {
  const sketched = pattern === undefined ? [] : sketchesOf(pattern).map(({ text }) => text);
  return [FORMAT_SAMPLES.get(format) ?? "example", ...sketched, "other"].map((text) =>
    text.padEnd(Math.min(minLength, MAX_SAMPLE_SIZE), text.at(-1) ?? "a").slice(0, maxLength),
  );
}

function typesOf(variant: Schema): string[] {
  if (variant.type) return [variant.type].flat().sort((a, b) => +(a === "null") - +(b === "null"));
  if (variant.properties || variant.required) return ["object"];
  if (variant.items) return ["array"];
  return (variant.minimum ?? variant.maximum) === undefined ? [] : ["number"];
}

function subschemaAt(variant: Schema, step: Step): Subschema {
  if (step === ITEM) return [variant.prefixItems ?? variant.items].flat()[0] ?? true;
  const { properties = {}, patternProperties, additionalProperties = true } = variant;
  if (Object.hasOwn(properties, step)) return properties[step] ?? true;
  return patternProperties ? true : additionalProperties;
}

function variantsOf(schema: Subschema | undefined, document: Document, depth: number): Schema[] {
  if (schema === undefined || schema === true) return [{}];
  if (schema === false || depth > MAX_DEPTH || document.workLeft-- < 0) return [];
  const within = (part: Subschema | undefined): Schema[] => variantsOf(part, document, depth + 1);
  const { $ref, allOf = [], anyOf, oneOf, if: test, then, else: otherwise } = schema;
  const demands = allOf.map(within);
  if ($ref !== undefined) demands.push(within(document.lookup[schema.__absolute_ref__ ?? $ref]));
  for (const branches of [anyOf, oneOf]) if (branches) demands.push(branches.flatMap(within));
  if (test !== undefined) demands.push([...within(otherwise), ...within(then)]);
  return demands.reduce(
    (variants, options) =>
      variants.flatMap((a) => options.map((b) => merge(a, b))).slice(0, MAX_VARIANTS),
    [schema],
  );
}

function merge(a: Schema, b: Schema): Schema {
  const merged = { ...a, ...b };
  if (a.required && b.required) merged.required = [...a.required, ...b.required];
  if (a.properties && b.properties) {
    const shared = Object.entries(a.properties).map(([name, own]) => [
      name,
      { allOf: [own, subschemaAt({ properties: b.properties }, name)] },
    ]);
    merged.properties = { ...b.properties, ...Object.fromEntries(shared) };
  }
  return merged;
}
