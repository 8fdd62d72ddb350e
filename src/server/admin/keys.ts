import { CountersignError } from "../../core/protocol/errors.ts";
import type { ProgramKey } from "../../core/protocol/keys.ts";
import { fingerprintOf, newKey } from "../auth/program-keys.ts";
import { listDocuments } from "../db/documents.ts";
import { keySubject, type StoredKey } from "../db/keys.ts";
import { currentBundle } from "../db/policy-cache.ts";
import type { Page, PageRequest } from "../db/query.ts";
import type { Env } from "../settings/settings.ts";
import { tenantOf } from "../tenant/client.ts";
import { commitChange } from "./change.ts";

type KeyRequest = Pick<ProgramKey, "principalId" | "agent" | "expiresAt">;

export async function createKey(
  env: Env,
  tenantId: string,
  request: KeyRequest,
): Promise<{ id: string; key: string }> {
  const { principalId, agent, expiresAt } = request;
  if (!(await currentBundle(env)).agents.has(agent)) {
    throw new CountersignError("invalid_input", `the bundle has no agent "${agent}"`);
  }
  if (expiresAt !== undefined && Date.parse(expiresAt) <= Date.now()) {
    throw new CountersignError("invalid_input", "expiresAt is in the past");
  }
  const key = newKey(tenantId);
  const { id, hash } = await fingerprintOf(key);
  const stored: StoredKey = { ...request, createdAt: new Date().toISOString(), hash };
  await commitChange(env, keySubject(tenantId, id), {}, async () => ({
    content: { json: JSON.stringify(stored) },
    summary: `created a key for ${JSON.stringify(principalId)} at the agent "${agent}"`,
    authorId: null,
    preconditions: [],
  }));
  return { id, key };
}

export async function listKeys(
  env: Env,
  tenantId: string,
  request: PageRequest,
): Promise<Page<ProgramKey>> {
  const { items, next } = await listDocuments(env.DB, { type: "key", tenantId }, request);
  const keys = items.map(({ id, content }): ProgramKey => {
    const { principalId, agent, createdAt, expiresAt }: StoredKey = JSON.parse(content);
    return { id, principalId, agent, createdAt, expiresAt };
  });
  return { items: keys, next };
}

export async function revokeKey(env: Env, tenantId: string, keyId: string): Promise<number> {
  const removal = { content: null, summary: "revoked the key", authorId: null, preconditions: [] };
  const endRuns = (): Promise<void> =>
    tenantOf(env, tenantId).retrying((it) => it.revokeKey(keyId));
  try {
    const version = await commitChange(env, keySubject(tenantId, keyId), {}, async () => removal);
    await endRuns();
    return version;
  } catch (error) {
    // An earlier try may have removed the key, and then failed to reach its conversations.
    if (error instanceof CountersignError && error.code === "not_found") await endRuns();
    throw error;
  }
}
