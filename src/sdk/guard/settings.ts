import { CountersignError } from "../../core/protocol/errors.ts";

const VARIABLES = { url: "COUNTERSIGN_URL", key: "COUNTERSIGN_BACKEND_KEY" } as const;

/** An option, or else its environment variable in a runtime that has `process.env`. */
export function requireSetting(option: keyof typeof VARIABLES, given: string | undefined): string {
  const runtime: { process?: { env?: Record<string, string | undefined> } } = globalThis;
  const value = given ?? runtime.process?.env?.[VARIABLES[option]];
  if (value) return value;
  throw new CountersignError(
    "capability_unavailable",
    `the guard needs ${VARIABLES[option]}: set it, or pass the option "${option}"`,
  );
}

/** The gateway's address, without a slash at the end. It may have a path. */
export function gatewayUrl(given: string | undefined): string {
  const text = requireSetting("url", given);
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password) {
    throw new CountersignError(
      "capability_unavailable",
      `${VARIABLES.url} (or the option "url") must be an http or https URL without credentials`,
    );
  }
  return url.origin + url.pathname.replace(/\/$/, "");
}
