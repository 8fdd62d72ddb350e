import type { Schema } from "@cfworker/json-schema";
import type { Value } from "../../../cel/index.ts";
import { type PreparedSchema, prepareSchema } from "../../../policy/schema/prepare.ts";
import type { JsonObject } from "../../../protocol/json.ts";
import { ANY, type CelKind, type FieldType, kindsOfEither, type Type } from "./type.ts";

type Lookup = PreparedSchema["lookup"];
type Subschema = Schema | boolean | undefined;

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

/** What is certain of an input that fits a well-formed schema. */
export function typeOfSchema(schema: JsonObject): Type {
  const { root, lookup } = prepareSchema(schema);
  return typeOf([root], lookup);
}

function typeOf(schemas: Subschema[], lookup: Lookup): Type {
  const parts = gather(schemas, (part) => certainPartsOf(part, lookup));
  const fields = new Map<string, FieldType>();
  let item: Type | undefined;
  return {
    kinds: kindsOf(parts, lookup),
    choices: choicesOf(parts),
    range: rangeOf(parts),
    item() {
      item ??= typeOf(
        parts.flatMap(({ items, prefixItems }) =>
          prefixItems || Array.isArray(items) ? [] : [items],
        ),
        lookup,
      );
      return item;
    },
    field(name) {
      const field = fields.get(name) ?? fieldOf(name, parts, lookup);
      fields.set(name, field);
      return field;
    },
  };
}

/** The schemas that these lead to, each once, so that a cycle of references ends. */
function gather(schemas: Subschema[], next: (part: Schema) => Subschema[]): Schema[] {
  const reached = new Set(schemas);
  for (const part of reached) {
    if (typeof part === "object") for (const other of next(part)) reached.add(other);
  }
  return [...reached].filter((part) => typeof part === "object");
}

function certainPartsOf(part: Schema, lookup: Lookup): Subschema[] {
  return [lookup[part.__absolute_ref__ ?? ""], ...(part.allOf ?? [])];
}

/** Those that apply to some values only. */
function possiblePartsOf(part: Schema): Subschema[] {
  const dependent: Subschema[] = Object.values(part.dependentSchemas ?? {});
  return [...(part.anyOf ?? []), ...(part.oneOf ?? []), part.then, part.else, ...dependent];
}

function kindsOf(parts: Schema[], lookup: Lookup): Type["kinds"] {
  const alternatives = parts.map(({ anyOf, oneOf }) => anyOf ?? oneOf).find(Boolean) ?? [];
  const kindsIn = (schema: Subschema): Type => ({
    kinds: statedKindsOf(gather([schema], (part) => certainPartsOf(part, lookup))),
  });
  return statedKindsOf(parts) ?? kindsOfEither(alternatives.map(kindsIn));
}

function statedKindsOf(parts: Schema[]): Type["kinds"] {
  const type = parts.find((part) => part.type?.length)?.type;
  return type && [...new Set([type].flat().flatMap((name) => KINDS[name] ?? []))];
}

function choicesOf(parts: Schema[]): Type["choices"] {
  const values: Value[] | undefined = parts
    .map((part) => (part.const === undefined ? part.enum : [part.const]))
    .find(Boolean);
  return values && { values: new Set(values) };
}

function rangeOf(parts: Schema[]): Type["range"] {
  const bounds = parts
    .flatMap((it) => [it.minimum, it.maximum, it.exclusiveMinimum, it.exclusiveMaximum])
    .filter((bound) => typeof bound === "number");
  const admits = (value: number): boolean =>
    parts.every(
      (part) =>
        (part.type !== "integer" || Number.isInteger(value)) &&
        value >= (part.minimum ?? -Infinity) &&
        value <= (part.maximum ?? Infinity) &&
        value > Number(part.exclusiveMinimum ?? -Infinity) &&
        value < Number(part.exclusiveMaximum ?? Infinity),
    );
  return { bounds, admits };
}

function fieldOf(name: string, parts: Schema[], lookup: Lookup): FieldType {
  const lists = ({ properties = {} }: Schema): boolean => Object.hasOwn(properties, name);
  const requires = ({ required }: Schema): boolean => required?.includes(name) ?? false;
  const all = gather(parts, (part) => [...certainPartsOf(part, lookup), ...possiblePartsOf(part)]);
  // A test of another field may have settled which alternative holds, so any of them will do.
  const is = all.some(requires) ? "required" : "optional";

  const schemas = parts.flatMap((part) => {
    if (lists(part)) return [part.properties?.[name]];
    const { additionalProperties: rest, patternProperties } = part;
    return typeof rest === "object" && !patternProperties ? [rest] : [];
  });
  if (schemas.length > 0) return { is, type: typeOf(schemas, lookup) };
  const mayList = (part: Schema): boolean =>
    lists(part) || requires(part) || Boolean(part.patternProperties);
  if (all.some(mayList)) return { is, type: ANY };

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
