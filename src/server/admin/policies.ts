import { type BundleNames, namesIn } from "../../core/bundle/names.ts";
import { type Problem, readBundleWithoutWarnings } from "../../core/bundle/read.ts";
import { fromStoredForm, toStoredForm } from "../../core/bundle/stored.ts";
import { readTenantPolicy, type TenantPolicy } from "../../core/bundle/tenant-policy.ts";
import type { Bundle } from "../../core/policy/spec.ts";
import { findTenantWarnings, reviewTenantPolicy } from "../../tooling/lint/index.ts";
import { BUNDLE, readDocument, type Subject } from "../db/documents.ts";
import { PolicyCache } from "../db/policy-cache.ts";
import type { Env } from "../settings/settings.ts";
import { refuse } from "../tenant/client.ts";
import { type Actor, authorizeRead, resourceOf } from "./actor.ts";
import {
  authorizeWrite,
  type ChangeOptions,
  commitChange,
  invalidError,
  unchangedSince,
} from "./change.ts";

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
    content: { text, json: toStoredForm(read.bundle) },
    authorId: null,
    summary: "published the bundle",
    preconditions: [],
  }));
}

export async function publishTenantPolicy(
  env: Env,
  actor: Actor,
  subject: Subject,
  text: string,
  options: ChangeOptions,
): Promise<{ policyVersion: number; warnings?: Problem[] }> {
  let warnings: Problem[] = [];
  const policyVersion = await commitChange(env, subject, options, async () => {
    const user =
      actor.kind === "user" ? await authorizeWrite(env, actor.identity, subject) : undefined;
    const { bundle, policyVersion } = await newestBundle(env);
    const read = readTenantPolicy(text, bundle);
    if (!read.ok) throw invalidError(subject, read.problems);
    warnings = findTenantWarnings(read);
    return {
      content: { text, json: toStoredForm(read.policy) },
      authorId: user?.policyContext.context.principalId ?? null,
      summary: "published the tenant's policy",
      preconditions: user?.preconditions ?? unchangedSince(policyVersion, [BUNDLE]),
    };
  });
  return { policyVersion, ...(warnings.length > 0 && { warnings }) };
}

/** Where the stored policy no longer fits the bundle, which may have changed since. */
export async function tenantPolicyProblems(
  env: Env,
  actor: Actor,
  subject: Subject,
): Promise<{ policyVersion: number; problems: Problem[]; warnings?: Problem[] }> {
  await authorizeRead(env, actor, resourceOf(subject));
  const { bundle, policyVersion } = await newestBundle(env);
  const [text, json] = await Promise.all([
    readDocument(env.DB, subject, "text", policyVersion),
    readDocument(env.DB, subject, "json", policyVersion),
  ]);
  if (!text || !json) return { policyVersion, problems: [] };
  const stored = fromStoredForm<TenantPolicy>(json.content);
  const { problems, warnings } = reviewTenantPolicy(text.content, stored, bundle);
  return { policyVersion, problems, ...(warnings.length > 0 && { warnings }) };
}

export async function bundleNames(
  env: Env,
  actor: Actor,
  subject: Subject,
): Promise<{ policyVersion: number } & BundleNames> {
  await authorizeRead(env, actor, resourceOf(subject));
  const { bundle, policyVersion } = await newestBundle(env);
  return { policyVersion, ...namesIn(bundle) };
}

async function newestBundle(env: Env): Promise<{ bundle: Bundle; policyVersion: number }> {
  const cache = PolicyCache.of(env.DB);
  const head = await cache.freshHead();
  return { bundle: (await cache.bundle(head)).source, policyVersion: head.latest.version };
}
