import { readBundleWithoutWarnings } from "../../core/bundle/read.ts";
import { BUNDLE } from "../db/documents.ts";
import { PolicyCache } from "../db/policy-cache.ts";
import type { Env } from "../settings/env.ts";
import { refuse } from "../tenant/authorize.ts";
import type { Actor } from "./actor.ts";
import { type ChangeOptions, commitChange, invalidError } from "./change.ts";

/** The bundle governs every tenant, so no permission inside it can open it to a user. */
export async function authorizeBundle(
  env: Env,
  actor: Actor,
  action: "read" | "write",
): Promise<void> {
  if (actor.kind === "administrator") return;
  const { latest } = await PolicyCache.of(env.DB).head();
  await refuse(env, {
    who: actor.identity,
    action,
    resource: { type: BUNDLE.type },
    policyVersion: latest.version,
    denial: { code: "no_permission", reason: `only ADMIN_TOKEN may ${action} the bundle` },
  });
}

export async function publishBundle(
  env: Env,
  text: string,
  options: ChangeOptions = {},
): Promise<number> {
  const read = readBundleWithoutWarnings(text);
  if (!read.ok) throw invalidError(BUNDLE, read.problems);
  return commitChange(env, BUNDLE, options, async () => ({
    content: { text, json: JSON.stringify(read.bundle) },
    authorId: null,
    summary: "published the bundle",
    grounds: [],
  }));
}
