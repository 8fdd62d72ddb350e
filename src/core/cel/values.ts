/** Whatever is an object to JavaScript without being a list or a map to CEL. */
abstract class Opaque {
  abstract readonly type: string;
}

/**
 * Why a condition has no value. It is returned, never thrown. The message reaches the audit log,
 * so it may quote the condition's source but never the data.
 */
export class ConditionError extends Opaque {
  readonly type = "error";
  readonly message: string;

  constructor(message: string) {
    super();
    this.message = message;
  }
}

export class Uint extends Opaque {
  readonly type = "uint";
  readonly value: bigint;

  constructor(value: bigint) {
    super();
    this.value = value;
  }
}

export class Duration extends Opaque {
  readonly type = "duration";
  readonly nanos: bigint;

  constructor(nanos: bigint) {
    super();
    this.nanos = nanos;
  }
}

/** Held as plain numbers, because every decision makes one for `now` and few read it. */
export class Timestamp extends Opaque {
  readonly type = "timestamp";
  readonly epochMs: number;
  readonly extraNanos: number;

  constructor(epochMs: number, extraNanos: number) {
    super();
    this.epochMs = epochMs;
    this.extraNanos = extraNanos;
  }

  get nanos(): bigint {
    return BigInt(this.epochMs) * 1_000_000n + BigInt(this.extraNanos);
  }
}

export function timestampOf(epochMs: number): Timestamp {
  return new Timestamp(Math.floor(epochMs), 0);
}

/** A `number` is CEL's double and a `bigint` its int. */
export type CelScalar = null | boolean | number | bigint | Uint | string;
export type Value = CelScalar | Timestamp | Duration | readonly Value[] | ValueMap;
export interface ValueMap {
  readonly [key: string]: Value | undefined;
}
export type CelResult = Value | ConditionError;

/** Variables by name. Each holds JSON, which is read in place, or a `timestampOf`. */
export type Scope = Readonly<Record<string, unknown>>;
export type Evaluator = (scope: Scope) => CelResult;

/** A function of the language. It returns `undefined` for arguments of the wrong types. */
export type Implementation = (a: Value, b?: Value, c?: Value, d?: Value) => CelResult | undefined;

export const isList: (value: unknown) => value is readonly Value[] = Array.isArray;

export function isMap(value: unknown): value is ValueMap {
  return (
    typeof value === "object" && value !== null && !isList(value) && !(value instanceof Opaque)
  );
}

/** A key that holds `undefined` is absent, as it would be after a trip through JSON. */
export function fieldOf(map: ValueMap, key: string): Value | undefined {
  return Object.hasOwn(map, key) ? map[key] : undefined;
}

export function typeOf(value: Value): string {
  if (value instanceof Opaque) return value.type;
  if (value === null) return "null";
  if (isList(value)) return "list";
  if (typeof value === "boolean") return "bool";
  if (typeof value === "number") return "double";
  if (typeof value === "bigint") return "int";
  return typeof value === "string" ? "string" : "map";
}

export function noOverload(operation: string, ...operands: Value[]): ConditionError {
  return new ConditionError(`cannot apply ${operation} to ${operands.map(typeOf).join(" and ")}`);
}

/** The error for a result that had to be a bool: itself, if it already is one. */
export function notBool(result: CelResult): ConditionError {
  return result instanceof ConditionError
    ? result
    : new ConditionError(`expected bool, found ${typeOf(result)}`);
}

const INT_OVERFLOW = new ConditionError("int overflow");
const UINT_OVERFLOW = new ConditionError("uint overflow");

export function checkedInt(value: bigint): bigint | ConditionError {
  return BigInt.asIntN(64, value) === value ? value : INT_OVERFLOW;
}

export function checkedUint(value: bigint): Uint | ConditionError {
  return BigInt.asUintN(64, value) === value ? new Uint(value) : UINT_OVERFLOW;
}
