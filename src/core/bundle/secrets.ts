import type { Bundle } from "../policy/spec.ts";
import { type SecretUse, secretsOfAgents } from "./validate/channels.ts";

/** Every secret that a bundle names, except the webhook's signing key. */
export function secretsOf(bundle: Bundle): SecretUse[] {
  const { channels = {}, auditSink } = bundle;
  const ofChannels = Object.entries(channels).flatMap(([channel, settings]) =>
    Object.entries(settings).flatMap(([key, value]) =>
      typeof value === "object" && "secret" in value
        ? { name: value.secret, path: ["channels", channel, key] }
        : [],
    ),
  );
  const ofSink = Object.entries(auditSink?.headers ?? {}).flatMap(([header, value]) =>
    typeof value === "object" ? { name: value.secret, path: ["auditSink", "headers", header] } : [],
  );
  return [...secretsOfAgents(bundle), ...ofChannels, ...ofSink];
}
