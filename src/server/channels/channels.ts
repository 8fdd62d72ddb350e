import { secretsOfAgents } from "../../core/bundle/validate/channels.ts";
import type { CompiledBundle } from "../../core/policy/compile.ts";
import type { Bundle, Channel } from "../../core/policy/spec.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { type Env, rotatingSecrets } from "../settings/settings.ts";

export function requireChannel<Type extends Channel["type"]>(
  { channels }: CompiledBundle,
  name: string,
  type: Type,
): Extract<Channel, { type: Type }> {
  const channel = channels.get(name);
  if (channel?.type === type) return channel as Extract<Channel, { type: Type }>;
  throw new CountersignError("not_found", `the bundle has no channel "${name}" of type ${type}`);
}

export function requireServed({ tenants }: Channel, tenantId: string): void {
  if (tenants.includes(tenantId)) return;
  throw new CountersignError("forbidden", `this channel does not serve the tenant "${tenantId}"`);
}

/** The name of an agent's secret that has the same value. That agent could answer its own requests. */
export function findSharedSecret(env: Env, bundle: Bundle, name: string): string | undefined {
  const values = rotatingSecrets(env, name);
  const names = secretsOfAgents(bundle).flatMap((use) => [use.name, `${use.name}_PREVIOUS`]);
  return names.find((it) => values.includes(String(env[it as `BACKEND_${string}`]).trim()));
}
