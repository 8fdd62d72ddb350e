/** An explanation in words, which the command line and the console each lay out in their own way. */
import type { RequiredApprovals } from "../../core/approvals/decision.ts";
import { describeEligible, type Obligation } from "../../core/protocol/decision.ts";
import type {
  ConditionResult,
  Explanation,
  HeldRole,
  PermissionResult,
  RestrictionResult,
  ValueRead,
} from "./explanation.ts";
import type { PolicyOutcome } from "./outcome.ts";

export type Tone = "allows" | "asks" | "denies" | "neutral";

export interface ExplanationEntry {
  name: string;
  says: string;
  tone: Tone;
  when?: string;
  saw?: { name: string; value: string }[];
}

export interface ExplanationSection {
  title: string;
  entries: ExplanationEntry[];
  notes: string[];
}

export interface ExplanationText {
  title: string;
  outcome: ExplanationEntry;
  sections: ExplanationSection[];
}

const SOURCES = {
  bundle: "bundle",
  agent: "agent's policy",
  tenant: "tenant",
  gate: "tool's gate",
};

export function inWords(explanation: Explanation): ExplanationText {
  const { principalId, tenantId, action, resource, agent, now } = explanation.request;
  const what = resource.id === undefined ? resource.type : `${resource.type} "${resource.id}"`;
  const through = agent === undefined ? "" : ` through agent "${agent}"`;
  const sections = [
    rolesSection,
    permissionsSection,
    inputSection,
    factsSection,
    restrictionsSection,
  ];
  return {
    title: `May "${principalId}" of tenant "${tenantId}" ${action} ${what}${through} at ${now}?`,
    outcome: outcomeInWords(explanation.outcome),
    sections: sections
      .map((section) => section(explanation))
      .filter(({ entries, notes }) => entries.length + notes.length > 0),
  };
}

export function outcomeInWords(outcome: PolicyOutcome): ExplanationEntry {
  const entry = enforcedInWords(outcome);
  const aside = " The agent is in observe mode, so the call runs all the same.";
  return outcome.observed && outcome.is !== "free" ? { ...entry, says: entry.says + aside } : entry;
}

function enforcedInWords(outcome: PolicyOutcome): ExplanationEntry {
  switch (outcome.is) {
    case "free": {
      const by = outcome.ruleId ? `, allowed by ${outcome.ruleId}` : "";
      const less = outcome.redacts.length > 0 ? ` Redacted: ${outcome.redacts.join(", ")}.` : "";
      return { name: "Free", tone: "allows", says: `Nobody is asked${by}.${less}` };
    }
    case "asks": {
      const says = `It waits for ${whom(outcome.needs)}, asked by ${outcome.askedBy.join(", ")}.`;
      return { name: "Asks", tone: "asks", says };
    }
    case "denied": {
      const cause = [outcome.code, outcome.ruleId].filter(Boolean).join(", by ");
      return { name: "Denied", tone: "denies", says: `${outcome.reason} (${cause})` };
    }
    case "hidden": {
      const says = "The model is not shown this tool, since every call of it would be denied.";
      return { name: "Hidden", tone: "denies", says };
    }
  }
}

export function whom({ requester, approvers }: RequiredApprovals): string {
  const others = approvers.map((quorum) => {
    const { count = 1 } = quorum;
    return `${count} other ${count === 1 ? "person" : "people"} ${describeEligible(quorum)}`;
  });
  return [...(requester ? ["the requester"] : []), ...others].join(" and ");
}

function rolesSection({ roles, ignoredRoles }: Explanation): ExplanationSection {
  const how = (it: HeldRole): string =>
    it.held === "inherited"
      ? `inherited through ${it.from}`
      : it.held === "given"
        ? "given"
        : "a default role";
  return {
    title: "Roles",
    entries: [
      ...roles.map((it): ExplanationEntry => ({ name: it.role, says: how(it), tone: "neutral" })),
      ...ignoredRoles.map(
        (name): ExplanationEntry => ({
          name,
          says: "ignored, since the bundle has no such role",
          tone: "denies",
        }),
      ),
    ],
    notes: roles.length === 0 ? ["This principal holds no role."] : [],
  };
}

function permissionsSection({
  permissions,
  otherRoles,
  withheld,
}: Explanation): ExplanationSection {
  const notes: string[] = [];
  if (withheld) notes.push("These are in the bundle, which only the administrator may read.");
  else if (permissions.length === 0) notes.push("No role of this principal has one for this.");
  if (otherRoles.length > 0 && !permissions.some(({ result }) => result === "matches")) {
    notes.push(`Roles that have one, and that this principal lacks: ${otherRoles.join(", ")}.`);
  }
  return { title: "Permissions", entries: permissions.map(permissionEntry), notes };
}

function permissionEntry(rule: PermissionResult): ExplanationEntry {
  const entry = { name: `role:${rule.role}`, ...conditionOf(rule) };
  if (rule.result === "matches") return { ...entry, says: "grants", tone: "allows" };
  if (rule.result === "no_match") return { ...entry, says: "does not match", tone: "neutral" };
  const says = `cannot be evaluated, so it grants nothing: ${rule.error}`;
  return { ...entry, says, tone: "denies" };
}

function inputSection({ inputSchema, totalsError }: Explanation): ExplanationSection {
  const entries: ExplanationEntry[] = [];
  if (inputSchema) {
    const { fits, problem } = inputSchema;
    const says = fits ? "the input fits" : `denies: ${problem}`;
    entries.push({ name: "inputSchema", says, tone: fits ? "allows" : "denies" });
  }
  if (totalsError) entries.push({ name: "totals", says: `denies: ${totalsError}`, tone: "denies" });
  return { title: "Input", entries, notes: [] };
}

function factsSection({ facts = [] }: Explanation): ExplanationSection {
  const entries = facts.map(({ name, from, where, isPresent, source }): ExplanationEntry => {
    const present = source ? `the result of ${source.tool} at ${source.at}` : "as given";
    const absent = `absent: there is no current result of ${from.join(" or ")}`;
    return { name, says: isPresent ? present : absent, tone: "neutral", when: where?.trim() };
  });
  return { title: "Facts from earlier results", entries, notes: [] };
}

function restrictionsSection({ restrictions, withheld }: Explanation): ExplanationSection {
  const notes: string[] = [];
  if (restrictions.length === 0)
    notes.push(`None${withheld ? " of the tenant's" : ""} names this.`);
  if (withheld) notes.push("The bundle's restrictions and gates count too, and are not shown.");
  return { title: "Restrictions", entries: restrictions.map(restrictionEntry), notes };
}

function restrictionEntry(rule: RestrictionResult): ExplanationEntry {
  const { id, source, result, error, deny, obligations } = rule;
  const entry = { name: `${id} (${SOURCES[source]})`, ...conditionOf(rule) };
  if (result === "no_match") return { ...entry, says: "does not match", tone: "neutral" };
  if (result === "error") {
    return { ...entry, says: `cannot be evaluated, so it denies: ${error}`, tone: "denies" };
  }
  if (deny !== undefined) return { ...entry, says: `denies: ${deny}`, tone: "denies" };
  return { ...entry, says: obligations.map(obligationInWords).join("; "), tone: "asks" };
}

function obligationInWords(obligation: Obligation): string {
  if (obligation.kind === "redact") return `redacts ${obligation.fields.join(", ")}`;
  const { approvers } = obligation;
  return `asks ${whom({ requester: !approvers, approvers: approvers ? [approvers] : [] })}`;
}

function conditionOf({ when, saw }: ConditionResult): Pick<ExplanationEntry, "when" | "saw"> {
  return { when: when?.trim(), saw: saw.map((it) => ({ name: it.name, value: valueInWords(it) })) };
}

function valueInWords(reading: ValueRead): string {
  if ("value" in reading) return JSON.stringify(reading.value);
  if ("error" in reading) return `(${reading.error})`;
  return `${reading.excerpt}… (cut; ${reading.length} characters in all)`;
}
