/** Keys for programs. A key names its tenant, and the start of its hash is its id. */

import { base64url } from "jose";
import { type Identity, identityWithoutToken } from "../../core/protocol/identity.ts";
import { KEY_PREFIX } from "../../core/protocol/keys.ts";
import { sha256 } from "../../core/protocol/text.ts";
import { randomId } from "../clock.ts";
import { keySubject } from "../db/keys.ts";
import { PolicyCache } from "../db/policy-cache.ts";
import type { Env } from "../settings/settings.ts";
import { unauthorized } from "./claims.ts";

const KEY = new RegExp(`^${KEY_PREFIX}((?:[\\w-]{4}){0,256}(?:[\\w-]{2,3})?)_[0-9a-f]{64}$`);

export interface Program {
  identity: Identity;
  /** The one agent or router that takes its key. */
  agent: string;
}

export function newKey(tenantId: string): string {
  return `${KEY_PREFIX}${base64url.encode(tenantId)}_${randomId()}${randomId()}`;
}

export async function fingerprintOf(key: string): Promise<{ id: string; hash: string }> {
  const hash = (await sha256(key)).toHex();
  return { id: `key_${hash.slice(0, 24)}`, hash };
}

/** `fresh` asks D1 even if the cache is less than five seconds old. */
export async function verifyKey(env: Env, key: string, fresh: boolean): Promise<Program> {
  const encodedTenant = KEY.exec(key)?.[1];
  if (!encodedTenant) throw unauthorized("this key is malformed; it may have been cut short");
  const tenantId = new TextDecoder().decode(base64url.decode(encodedTenant));
  const { id, hash } = await fingerprintOf(key);
  const cache = PolicyCache.of(env.DB);
  const head = await (fresh ? cache.freshHead() : cache.head());
  const stored = await cache.key(keySubject(tenantId, id), head.latest);
  // How long it takes to compare two hashes says nothing about the key.
  if (stored?.hash !== hash) {
    throw unauthorized("this key has been revoked, or is not this gateway's");
  }
  const expiresAt = stored.expiresAt ? Date.parse(stored.expiresAt) : Number.MAX_SAFE_INTEGER;
  if (expiresAt <= Date.now()) throw unauthorized(`this key expired at ${stored.expiresAt}`);
  const identity = { ...identityWithoutToken(tenantId, stored.principalId), expiresAt, keyId: id };
  return { identity, agent: stored.agent };
}
