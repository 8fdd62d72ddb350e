/**
 * How a bundle or a tenant's policy is stored. For up to five minutes after a deploy, objects of
 * release 0.1.0 still run, and they parse a stored document without checking it. They would skip a key
 * that they do not know, so a document that uses one gets a prefix, fails to parse, and denies.
 */
const PREFIX = "format 2\n";

/** The keys that 0.1.0 does not know. `[]` stands for each entry of a list or a map. */
export const NEWER_KEYS: readonly string[] = ["agents[].deferAfter", "agents[].claimTimeout"];

export function toStoredForm(document: object, newerKeys = NEWER_KEYS): string {
  const isNewer = newerKeys.some((key) =>
    hasPath(document, key.replaceAll("[]", ".[]").split(".")),
  );
  return (isNewer ? PREFIX : "") + JSON.stringify(document);
}

export function fromStoredForm<Document>(stored: string): Document {
  return JSON.parse(stored.startsWith(PREFIX) ? stored.slice(PREFIX.length) : stored);
}

function hasPath(value: unknown, [key, ...rest]: string[]): boolean {
  if (key === undefined) return value !== undefined;
  const entries = Object(value);
  return (key === "[]" ? Object.values(entries) : [entries[key]]).some((it) => hasPath(it, rest));
}
