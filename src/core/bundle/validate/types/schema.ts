/** The one reader of what a JSON Schema allows. The type check, lint and the hole search all use it. */
import type { Schema } from "@cfworker/json-schema";
import type { Value } from "../../../cel/index.ts";
import {
  type PreparedSchema,
  prepareSchema,
  type Subschema,
} from "../../../policy/schema/prepare.ts";
import { findViolation } from "../../../policy/schema/validate.ts";
import type { Json, JsonObject } from "../../../protocol/json.ts";
import { ANY, type CelKind, type FieldType, kindsOfEither, type Type } from "./type.ts";

/** The step from a list to its items. Any other step is the name of a property. */
export const ITEM = null;
export type Step = string | typeof ITEM;

const KINDS: Readonly<Record<string, CelKind>> = {
  null: "null",
  boolean: "bool",
  // A JSON number is a double, even a whole one.
  integer: "double",
  number: "double",
  string: "string",
  array: "list",
  object: "map",
};

const MAX_VARIANTS = 8;
const MAX_DEPTH = 12;
/** What a schema may cost to expand, in subschemas visited and values made. References multiply both. */
const MAX_WORK = 5000;

interface SchemaDocument {
  readonly lookup: PreparedSchema["lookup"];
  workLeft: number;
}

/**
 * One place in a schema. As a `Type` it says what is certain of every value that fits. Its
 * `variants` and `at` say what some value could look like, which only `fits` can confirm.
 */
export class SchemaNode implements Type {
  readonly kinds: Type["kinds"];
  readonly choices: Type["choices"];
  readonly range: Type["range"];
  readonly document: SchemaDocument;
  readonly #schema: Subschema;
  readonly #depth: number;
  /** The subschemas that apply to every value. */
  readonly #certain: Schema[];
  readonly #fields = new Map<string, FieldType>();
  readonly #children = new Map<Step, SchemaNode>();
  #item: Type | undefined;
  #variants: Schema[] | undefined;

  /** The schema must be well formed. With none, any value fits. */
  static of(schema?: JsonObject): SchemaNode {
    const { root, lookup } = schema ? prepareSchema(schema) : { root: true, lookup: {} };
    return new SchemaNode(root, { lookup, workLeft: MAX_WORK }, 0);
  }

  private constructor(schema: Subschema, document: SchemaDocument, depth: number) {
    this.document = document;
    this.#schema = schema;
    this.#depth = depth;
    const parts = this.#gather([schema]);
    this.#certain = parts;

    const branches = parts.map(({ anyOf, oneOf }) => anyOf ?? oneOf).find(Boolean) ?? [];
    this.kinds =
      statedKindsOf(parts) ??
      kindsOfEither(branches.map((it) => ({ kinds: statedKindsOf(this.#gather([it])) })));
    const values: Value[] | undefined = parts.map(choicesOf).find(Boolean);
    this.choices = values && { values: new Set(values) };
    this.range = {
      bounds: parts.flatMap(boundsOf),
      admits: (value) => parts.every((part) => admits(part, value)),
    };
  }

  fits(value: unknown): boolean {
    return !findViolation(value as Json, this.#schema, this.document.lookup);
  }

  item(): Type {
    if (!this.#item) {
      const uniform = this.#certain.filter((it) => !it.prefixItems && !Array.isArray(it.items));
      this.#item = this.#child({ allOf: uniform.map((it) => subschemaAt(it, ITEM)) } as Schema);
    }
    return this.#item;
  }

  field(name: string): FieldType {
    const field = this.#fields.get(name) ?? this.#fieldOf(name);
    this.#fields.set(name, field);
    return field;
  }

  /** The schema with its references followed, once for each of the first few of its branches. */
  get variants(): readonly Schema[] {
    this.#variants ??= this.#expand(this.#schema, this.#depth);
    return this.#variants;
  }

  /** What lies one step inside: in the given variant, or else in any. */
  at(step: Step, variant?: Schema): SchemaNode {
    if (variant && this.variants.length > 1) return this.#child(subschemaAt(variant, step));
    const known = this.#children.get(step);
    if (known) return known;
    const options = this.variants.map((it) => subschemaAt(it, step));
    const child = this.#child(
      (options.length === 1 ? options[0] : { anyOf: options }) as Subschema,
    );
    this.#children.set(step, child);
    return child;
  }

  #child(schema: Subschema): SchemaNode {
    return new SchemaNode(schema, this.document, this.#depth + 1);
  }

  #fieldOf(name: string): FieldType {
    const parts = this.#certain;
    const all = this.#gather(parts, { withBranches: true });
    const lists = ({ properties = {} }: Schema): boolean => Object.hasOwn(properties, name);
    const requires = ({ required }: Schema): boolean => required?.includes(name) ?? false;
    // A test of another field may have settled which branch holds, so any of them will do.
    const is = all.some(requires) ? "required" : "optional";

    const allOf = parts.flatMap((part) => {
      const schema = subschemaAt(part, name);
      return lists(part) || typeof schema === "object" ? [schema] : [];
    });
    if (allOf.length > 0) return { is, type: this.#child({ allOf } as Schema) };
    if (all.some((it) => lists(it) || requires(it) || it.patternProperties))
      return { is, type: ANY };

    const isClosed =
      parts.some((part) => part.additionalProperties === false) ||
      (parts.some((part) => part.unevaluatedProperties === false) &&
        !all.some((part) => part.additionalProperties || part.unevaluatedProperties));
    const known = {
      *[Symbol.iterator]() {
        for (const { properties = {} } of all) yield* Object.keys(properties);
      },
    };
    return { is: isClosed ? "forbidden" : "unlisted", known };
  }

  /** These schemas and those that they lead to, each once, so that a cycle of references ends. */
  #gather(schemas: readonly Subschema[], { withBranches = false } = {}): Schema[] {
    const reached = new Set<Subschema | undefined>(schemas);
    for (const part of reached) {
      if (typeof part !== "object") continue;
      const next = [this.#targetOf(part), ...(part.allOf ?? [])];
      if (withBranches)
        next.push(...branchesOf(part).flat(), ...Object.values(part.dependentSchemas ?? {}));
      for (const other of next) reached.add(other);
    }
    return [...reached].filter((part) => typeof part === "object");
  }

  #expand(schema: Subschema | undefined, depth: number): Schema[] {
    if (schema === undefined || schema === true) return [{}];
    if (schema === false || depth > MAX_DEPTH || this.document.workLeft-- < 0) return [];
    const required = [...(schema.allOf ?? []), this.#targetOf(schema)].map((part) => [part]);
    return [...required, ...branchesOf(schema)]
      .map((branches) => branches.flatMap((branch) => this.#expand(branch, depth + 1)))
      .reduce(
        (variants, options) =>
          variants.flatMap((a) => options.map((b) => merge(a, b))).slice(0, MAX_VARIANTS),
        [schema],
      );
  }

  #targetOf(part: Schema): Subschema | undefined {
    return this.document.lookup[part.__absolute_ref__ ?? ""];
  }
}

/** Groups of subschemas. A value fits at least one of each group. */
function branchesOf({
  anyOf,
  oneOf,
  if: test,
  then,
  else: otherwise,
}: Schema): (Subschema | undefined)[][] {
  const conditional = (test ?? then ?? otherwise) === undefined ? undefined : [otherwise, then];
  return [anyOf, oneOf, conditional].filter((group) => group !== undefined);
}

function subschemaAt(part: Schema, step: Step): Subschema {
  if (step === ITEM) return [part.prefixItems ?? part.items].flat()[0] ?? true;
  const { properties = {}, patternProperties, additionalProperties = true } = part;
  if (Object.hasOwn(properties, step)) return properties[step] ?? true;
  return patternProperties ? true : additionalProperties;
}

function statedKindsOf(parts: Schema[]): Type["kinds"] {
  const type = parts.find((part) => part.type?.length)?.type;
  return type && [...new Set([type].flat().flatMap((name) => KINDS[name] ?? []))];
}

export function choicesOf(part: Schema): Json[] | undefined {
  return part.const === undefined ? part.enum : [part.const];
}

export function boundsOf(part: Schema): number[] {
  const { minimum, exclusiveMinimum, maximum, exclusiveMaximum } = part;
  return [minimum, exclusiveMinimum, maximum, exclusiveMaximum].filter(
    (it) => typeof it === "number",
  );
}

function admits(part: Schema, value: number): boolean {
  return (
    (part.type !== "integer" || Number.isInteger(value)) &&
    value >= (part.minimum ?? -Infinity) &&
    value <= (part.maximum ?? Infinity) &&
    value > Number(part.exclusiveMinimum ?? -Infinity) &&
    value < Number(part.exclusiveMaximum ?? Infinity)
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
