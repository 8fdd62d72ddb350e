import { formatPath, type Path } from "../../../core/bundle/document/problem.ts";
import { secretsOf } from "../../../core/bundle/secrets.ts";
import type { Bundle } from "../../../core/policy/spec.ts";
import {
  type DiagnosticResult,
  putSecret,
  resultsOf,
  settingFailure,
} from "../../../core/protocol/diagnostics.ts";
import { toErrorBody } from "../../../core/protocol/errors.ts";
import { signingKeysOf } from "../../channels/webhook.ts";
import { findJurisdictionChange } from "../../db/jurisdiction.ts";
import { PolicyCache } from "../../db/policy-cache.ts";
import { assertMigrated } from "../../db/query.ts";
import { backendSecret, type Env, settingsOf } from "../../settings/settings.ts";
import { checkAudit } from "./audit.ts";
import { checkChannels } from "./channels.ts";
import { checkBackends, checkIssuers } from "./network.ts";

/** Checks all that can be checked, however much of the deployment is broken. It changes nothing. */
export async function diagnose(env: Env): Promise<DiagnosticResult[]> {
  const migrations = await checkMigrations(env);
  const results = [...checkSettings(env), migrations, ...(await checkIssuers(env))];
  if (migrations.status !== "ok") {
    const message = "the bundle, its secrets and its backends need the database";
    return [...results, resultsOf("bundle").skipped(message)];
  }
  results.push(...(await checkJurisdiction(env)));
  const { result, bundle } = await loadBundle(env);
  results.push(...(await checkAudit(env, bundle)));
  if (!bundle) return [...results, result];
  const probed = [...(await checkBackends(env, bundle)), ...(await checkChannels(env, bundle))];
  return [...results, result, ...checkSecrets(env, bundle), ...probed];
}

async function checkMigrations(env: Env): Promise<DiagnosticResult> {
  const check = resultsOf("migrations");
  if (typeof env.DB?.prepare !== "function") {
    return check.skipped("they need the binding DB");
  }
  try {
    await assertMigrated(env.DB);
    return check.ok("the database has every table of this release");
  } catch (error) {
    if (toErrorBody(error).code === "unavailable") {
      const repair = "try again; `npx wrangler d1 info DB` shows the database's state";
      return check.failed("the database DB did not answer", repair);
    }
    return check.failed(
      "the database DB lacks migrations of this release",
      "run `npx countersign init`, then `npx wrangler d1 migrations apply DB` with --remote or --local",
    );
  }
}

async function checkJurisdiction(env: Env): Promise<DiagnosticResult[]> {
  const change = await findJurisdictionChange(env).catch(() => undefined);
  return change ? [settingFailure(change)] : [];
}

async function loadBundle(env: Env): Promise<{ result: DiagnosticResult; bundle?: Bundle }> {
  const check = resultsOf("bundle");
  const failed = (message: string): { result: DiagnosticResult } => ({
    result: check.failed(message, "run `npx countersign publish`"),
  });
  try {
    const cache = PolicyCache.of(env.DB);
    const head = await cache.freshHead();
    if (!head.bundle) return failed("no bundle is published");
    const { source } = await cache.bundle(head);
    const message = `version ${head.bundle.version} is published`;
    return { result: check.ok(message), bundle: source };
  } catch (error) {
    return failed(`the published bundle does not load: ${toErrorBody(error).message}`);
  }
}

const SHORT_SECRET_LENGTH = 32;

function checkSettings(env: Env): DiagnosticResult[] {
  const check = resultsOf("settings");
  try {
    const { adminToken, runTokenSecrets } = settingsOf(env);
    const secrets = { ADMIN_TOKEN: adminToken, RUN_TOKEN_SECRET: runTokenSecrets[0] };
    const warnings = Object.entries(secrets)
      .filter(([, secret]) => secret.length < SHORT_SECRET_LENGTH)
      .map(([name]) =>
        check.warning(
          `${name} is shorter than ${SHORT_SECRET_LENGTH} characters, and may be guessed`,
          `make one with \`openssl rand -hex 32\`, and ${putSecret(name)}`,
        ),
      );
    return [check.ok("every binding and setting is valid"), ...warnings];
  } catch (error) {
    const { details } = toErrorBody(error);
    if (!details) throw error;
    return details.map(settingFailure);
  }
}

interface Use {
  name: string;
  path: Path;
  as: "header" | "signing key";
}

function checkSecrets(env: Env, bundle: Bundle): DiagnosticResult[] {
  const check = resultsOf("secrets");
  return [...Map.groupBy(usesIn(bundle), ({ name }) => name)].map(([name, uses]) => {
    for (const use of uses) {
      const fault = faultOf(env, use);
      if (!fault) continue;
      return check.failed(`${name}, named at ${formatPath(use.path)}, ${fault}`, putSecret(name));
    }
    return check.ok(`${name} is set`);
  });
}

function usesIn(bundle: Bundle): Use[] {
  const { webhook } = bundle;
  const uses = secretsOf(bundle).map((use): Use => ({ ...use, as: "header" }));
  if (webhook) {
    uses.push({ name: webhook.secret.secret, path: ["webhook", "secret"], as: "signing key" });
  }
  return uses;
}

function faultOf(env: Env, { name, as }: Use): string | undefined {
  if (throws(() => backendSecret(env, name))) return "is not set";
  if (as === "signing key") {
    const isMalformed = throws(() => signingKeysOf(env, name));
    return isMalformed ? 'must be "whsec_" followed by base64' : undefined;
  }
  const isUnfit = throws(() => new Headers({ secret: backendSecret(env, name) }));
  return isUnfit ? "must be one line of text, since it travels in a header" : undefined;
}

function throws(work: () => unknown): boolean {
  try {
    work();
    return false;
  } catch {
    return true;
  }
}
