import canonicalize from "canonicalize";
import type { Json } from "./json.ts";

/** SHA-256 of a value's canonical JSON (RFC 8785), in hex. Stored data hangs on it. */
export async function digestOf(value: Json): Promise<string> {
  const bytes = new TextEncoder().encode(canonicalize(value));
  const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
