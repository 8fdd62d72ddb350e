import type { Value } from "../../../cel/index.ts";

/** CEL's own names, as its errors give them. */
export type Kind =
  | ("null" | "bool" | "int" | "uint" | "double" | "string")
  | ("list" | "map" | "timestamp" | "duration");

/** What is certain of a value. Whatever is left out may be anything. */
export interface Type {
  kinds?: readonly Kind[];
  /** The only values that it can have. */
  choices?: Choices;
  /** Whether it can be this number, and the numbers around which that changes. */
  range?: { admits(value: number): boolean; bounds: number[] };
  /** Lazy, as `field` is, because a schema may refer to itself. */
  item?(): Type;
  field?(name: string): Field;
}

export interface Choices {
  values: ReadonlySet<Value>;
  /** Set where the values are names that the bundle declares. */
  noun?: "role" | "tool" | "agent";
}

export type Field =
  | { is: "required" | "optional"; type: Type }
  /** An `unlisted` field may be there all the same. */
  | { is: "unlisted" | "forbidden"; known: Iterable<string>; code?: string };

export const ANY: Type = {};
export const BOOL: Type = { kinds: ["bool"] };
export const STRING: Type = { kinds: ["string"] };
export const NUMBER: Type = { kinds: ["double"] };
export const MAP: Type = { kinds: ["map"] };
export const NUMERIC_KINDS: readonly Kind[] = ["double", "int", "uint"];

export function listOf(item: Type): Type {
  return { kinds: ["list"], item: () => item };
}

export function oneOf(names: Iterable<string>, noun?: Choices["noun"]): Type {
  return { ...STRING, choices: { values: new Set(names), noun } };
}

/** A map with these fields and no others. Reading another is reported under `code`. */
export function recordOf(entries: Iterable<readonly [string, Type]>, code?: string): Type {
  const fields = new Map(entries);
  return {
    ...MAP,
    field(name) {
      const type = fields.get(name);
      return type ? { is: "required", type } : { is: "forbidden", known: fields.keys(), code };
    },
  };
}

export function canBe({ kinds }: Type, wanted: readonly Kind[]): boolean {
  return !kinds || kinds.some((kind) => wanted.includes(kind));
}

/** Numbers compare across their kinds. A test for null is a precaution, so it always passes. */
export function canEqual(a: Type, b: Type): boolean {
  if (!a.kinds || !b.kinds || [a, b].some(({ kinds }) => kinds?.join() === "null")) return true;
  return canBe(a, b.kinds) || (canBe(a, NUMERIC_KINDS) && canBe(b, NUMERIC_KINDS));
}

export function kindsOfEither(types: readonly Type[]): readonly Kind[] | undefined {
  if (types.length === 0 || types.some(({ kinds }) => !kinds)) return undefined;
  return [...new Set(types.flatMap(({ kinds = [] }) => kinds))];
}

export function describe({ kinds }: Type): string {
  return kinds?.join(" or ") ?? "any value";
}
