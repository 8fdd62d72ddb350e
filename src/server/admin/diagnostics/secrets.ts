import { formatPath, type Path } from "../../../core/bundle/document/problem.ts";
import type { Bundle } from "../../../core/policy/spec.ts";
import { type Finding, putSecret } from "../../../core/protocol/diagnostics.ts";
import { signingKeysOf } from "../../conversation/webhook.ts";
import type { Env } from "../../settings/env.ts";
import { backendSecret } from "../../settings/settings.ts";
import { endpointsOf } from "./endpoints.ts";

interface Use {
  name: string;
  path: Path;
  as: "header" | "signing key";
}

export function checkSecrets(env: Env, bundle: Bundle): Finding[] {
  return [...Map.groupBy(usesIn(bundle), ({ name }) => name)].map(([name, uses]): Finding => {
    for (const use of uses) {
      const fault = faultOf(env, use);
      if (!fault) continue;
      const message = `${name}, named at ${formatPath(use.path)}, ${fault}`;
      return { check: "secrets", status: "failed", message, repair: putSecret(name) };
    }
    return { check: "secrets", status: "ok", message: `${name} is set` };
  });
}

function usesIn(bundle: Bundle): Use[] {
  const { agents = {}, webhook } = bundle;
  const uses: Use[] = [];
  for (const [agent, { attach }] of Object.entries(agents)) {
    if (attach) uses.push({ name: attach.secret, path: ["agents", agent, "attach"], as: "header" });
  }
  for (const { path, headers = {} } of endpointsOf(bundle)) {
    for (const [header, value] of Object.entries(headers)) {
      if (typeof value === "string") continue;
      uses.push({ name: value.secret, path: [...path, "headers", header], as: "header" });
    }
  }
  if (webhook) {
    uses.push({ name: webhook.secret.secret, path: ["webhook", "secret"], as: "signing key" });
  }
  return uses;
}

function faultOf(env: Env, { name, as }: Use): string | undefined {
  if (throws(() => backendSecret(env, name))) return "is not set";
  if (as === "signing key") {
    return throws(() => signingKeysOf(env, name))
      ? 'must be "whsec_" followed by base64'
      : undefined;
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
