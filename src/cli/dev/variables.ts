/** The secrets that `countersign dev` gives its gateway, and the variables that it gives a backend. */
import { existsSync } from "node:fs";
import { secretsOf } from "../../core/bundle/secrets.ts";
import { VENDORS } from "../../core/policy/agent.ts";
import type { Bundle } from "../../core/policy/spec.ts";
import { readEnvFile } from "../bundle-file.ts";
import { DEV_USER } from "./accounts.ts";
import type { LocalGateway } from "./local-gateway.ts";

type Values = Record<string, string>;

const DEV_VARS = ".dev.vars";
const USER_TOKEN_SECONDS = 30 * 24 * 60 * 60;

/** Those that the gateway itself hands out are generated, unless the developer has set them. */
export async function secretsFor(bundle: Bundle, { secret }: LocalGateway): Promise<Values> {
  const { agents = {}, channels = {}, webhook } = bundle;
  const keys = [
    ...Object.values(agents).map(({ attach }) => attach),
    ...Object.values(channels).map((it) => (it.type === "bot" ? it.key : undefined)),
  ];
  const secrets: Values = {};
  for (const key of keys) if (key) secrets[key.secret] = secret(key.secret);
  // 64 hex digits are base64 too.
  if (webhook) secrets[webhook.secret.secret] = `whsec_${secret(webhook.secret.secret)}`;

  const saved = existsSync(DEV_VARS) ? await readEnvFile(DEV_VARS) : {};
  for (const [name, value] of [...Object.entries(saved), ...Object.entries(process.env)]) {
    if (/^BACKEND_\w+$/.test(name) && value) secrets[name] = value;
  }
  return secrets;
}

/** What the bundle needs that a local gateway does not have. */
export function findGaps(bundle: Bundle, secrets: Values): string[] {
  const names = secretsOf(bundle).map(({ name }) => name);
  const services = Object.values(bundle.agents ?? {}).flatMap(({ backend, mcp = [] }) =>
    [backend, ...mcp].flatMap((it) => it?.service ?? []),
  );
  return [
    ...new Set([
      ...names.flatMap((name) =>
        secrets[name] ? [] : `${name} is not set; add it to ${DEV_VARS}`,
      ),
      ...services.map((name) => `the service ${name} is bound only under \`wrangler dev\``),
    ]),
  ];
}

/** Where several agents could have a variable, the default agent does, or else the first. */
export async function variablesFor(
  bundle: Bundle,
  secrets: Values,
  { url, issuer }: LocalGateway,
): Promise<Values> {
  const agents = Object.entries(bundle.agents ?? {}).sort(
    ([a], [b]) => Number(b === bundle.defaultAgent) - Number(a === bundle.defaultAgent),
  );
  const token = await issuer.token(DEV_USER, USER_TOKEN_SECONDS);
  const variables: Values = { COUNTERSIGN_URL: url };
  const key = secrets[agents.find(([, { attach }]) => attach)?.[1].attach?.secret ?? ""];
  if (key) variables.COUNTERSIGN_BACKEND_KEY = key;
  const webhookSecret = secrets[bundle.webhook?.secret.secret ?? ""];
  if (webhookSecret) variables.WEBHOOK_SECRET = webhookSecret;
  variables.USER_TOKEN = token;
  for (const vendor of VENDORS) {
    const [name] = agents.find(([, { model }]) => model?.[vendor]) ?? [];
    if (name === undefined) continue;
    variables[`${vendor.toUpperCase()}_BASE_URL`] = `${url}/v1/agents/${name}/${vendor}`;
    variables[`${vendor.toUpperCase()}_API_KEY`] = token;
  }
  return variables;
}
