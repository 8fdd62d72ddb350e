/**
 * How a bundle or a tenant's policy is stored. For up to five minutes after a deploy, objects of
 * release 0.1.0 still run, and they parse a stored document without checking it. They would skip a key
 * that they do not know, so a document that uses one gets a prefix, fails to parse, and denies.
 */
const PREFIX = "format 2\n";

/** The keys and values that 0.1.0 does not know. `[]` stands for each entry of a list or a map. */
export const NEWER_KEYS: readonly string[] = [
  ...["deferAfter", "claimTimeout", "showMessage", "tools[].summary"].map((it) => `agents[].${it}`),
  ...["model", "tools[].match", "approvals", "mcp[].resources", "mcp[].prompts"].map(
    (it) => `agents[].${it}`,
  ),
  ...["restrictions[]", "policies[].restrictions[]"].flatMap((rules) =>
    ["principals", "escalate", "remindEvery"].map((it) => `${rules}.obligations[].approvers.${it}`),
  ),
  ...["backend.service", "backend.historyLimit", "mcp[].service"].map((it) => `agents[].${it}`),
  "agents[].tools[].facts",
  "agents[].tools[].editable = anyone",
  "webhook.details",
  "channels",
  "auditSink",
];

export function toStoredForm(document: object, newerKeys = NEWER_KEYS): string {
  const isNewer = newerKeys.some((entry) => {
    const [key = "", wanted] = entry.split(" = ");
    const values = valuesAt(document, key.replaceAll("[]", ".[]").split("."));
    return values.some((value) => wanted === undefined || value === wanted);
  });
  return (isNewer ? PREFIX : "") + JSON.stringify(document);
}

export function fromStoredForm<Document>(stored: string): Document {
  return JSON.parse(stored.startsWith(PREFIX) ? stored.slice(PREFIX.length) : stored);
}

function valuesAt(value: unknown, [key, ...rest]: string[]): unknown[] {
  if (key === undefined) return value === undefined ? [] : [value];
  const entries = Object(value);
  return (key === "[]" ? Object.values(entries) : [entries[key]]).flatMap((it) =>
    valuesAt(it, rest),
  );
}
