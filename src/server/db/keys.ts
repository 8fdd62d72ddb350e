import type { ProgramKey } from "../../core/protocol/keys.ts";
import type { Subject } from "./documents.ts";

export interface StoredKey extends Omit<ProgramKey, "id"> {
  /** SHA-256, in hex. A key has 256 random bits, so it needs no slow hash. */
  hash: string;
}

export function keySubject(tenantId: string, keyId: string): Subject {
  return { type: "key", tenantId, id: keyId };
}
