import type { Bundle } from "../../../core/policy/spec.ts";
import type { Finding } from "../../../core/protocol/diagnostics.ts";
import { toErrorBody } from "../../../core/protocol/errors.ts";
import { assertMigrated } from "../../db/migrated.ts";
import { PolicyCache } from "../../db/policy-cache.ts";
import type { Env } from "../../settings/env.ts";
import { checkBackends } from "./backends.ts";
import { checkIssuers } from "./issuers.ts";
import { checkSecrets } from "./secrets.ts";
import { checkSettings } from "./settings.ts";

/** Checks all that can be checked, however much of the deployment is broken. It changes nothing. */
export async function diagnose(env: Env): Promise<Finding[]> {
  const migrations = await checkMigrations(env);
  const findings = [...checkSettings(env), migrations, ...(await checkIssuers(env))];
  if (migrations.status !== "ok") {
    const message = "the bundle, its secrets and its backends need the database";
    return [...findings, { check: "bundle", status: "skipped", message }];
  }
  const { finding, bundle } = await loadBundle(env);
  if (!bundle) return [...findings, finding];
  return [...findings, finding, ...checkSecrets(env, bundle), ...(await checkBackends(bundle))];
}

async function checkMigrations(env: Env): Promise<Finding> {
  const check = "migrations";
  if (typeof env.DB?.prepare !== "function") {
    return { check, status: "skipped", message: "they need the binding DB" };
  }
  try {
    await assertMigrated(env.DB);
    return { check, status: "ok", message: "the database has every table of this release" };
  } catch (error) {
    if (toErrorBody(error).code === "unavailable") {
      const repair = "try again; `npx wrangler d1 info DB` shows the database's state";
      return { check, status: "failed", message: "the database DB did not answer", repair };
    }
    return {
      check,
      status: "failed",
      message: "the database DB lacks migrations of this release",
      repair:
        "run `npx countersign init`, then `npx wrangler d1 migrations apply DB` with --remote or --local",
    };
  }
}

async function loadBundle(env: Env): Promise<{ finding: Finding; bundle?: Bundle }> {
  const check = "bundle";
  const failed = (message: string): { finding: Finding } => ({
    finding: { check, status: "failed", message, repair: "run `npx countersign publish`" },
  });
  try {
    const cache = PolicyCache.of(env.DB);
    const head = await cache.freshHead();
    if (!head.bundle) return failed("no bundle is published");
    const { source } = await cache.bundle(head);
    const message = `version ${head.bundle.version} is published`;
    return { finding: { check, status: "ok", message }, bundle: source };
  } catch (error) {
    return failed(`the published bundle does not load: ${toErrorBody(error).message}`);
  }
}
