/** Reads single claims, in the shapes that providers send. */
import { CountersignError } from "../../core/protocol/errors.ts";
import { isJsonObject, type Json, type JsonObject } from "../../core/protocol/json.ts";

export function refusal(message: string): CountersignError {
  return new CountersignError("unauthorized", message);
}

export function requireClaim(claims: JsonObject, name: string): Json {
  const value = findClaim(claims, name);
  if (value === undefined) throw refusal(`the token has no "${name}" claim`);
  return value;
}

/**
 * Tries the whole name, then each dot as a step into an object: a key at any depth may hold dots,
 * as a URL does. A null counts as absent.
 */
export function findClaim(claims: JsonObject, name: string): Json | undefined {
  if (Object.hasOwn(claims, name)) return claims[name] ?? undefined;
  for (const { index } of name.matchAll(/\./g)) {
    const key = name.slice(0, index);
    const inner = Object.hasOwn(claims, key) ? claims[key] : undefined;
    const value = isJsonObject(inner) ? findClaim(inner, name.slice(index + 1)) : undefined;
    if (value !== undefined) return value;
  }
  return undefined;
}

/** Whether the claim is the value, or lists it. Some providers send `true` as `"true"`. */
export function hasClaim(
  claims: JsonObject,
  name: string,
  value: string | number | boolean,
): boolean {
  const held = [findClaim(claims, name) ?? []].flat();
  return held.some((item) => typeof item !== "object" && String(item) === String(value));
}

/** A numeric id is read as its digits. Anything else is left as it is. */
export function integerAsText(value: Json): Json {
  return Number.isSafeInteger(value) ? String(value) : value;
}
