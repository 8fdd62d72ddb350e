import type { DeclaredFact, Tool } from "../../core/policy/agent.ts";
import type { ToolSpec } from "../../core/policy/spec.ts";
import { formatDuration } from "../../core/protocol/time.ts";
import type { Expressions } from "../conditions/expressions.ts";
import {
  altered,
  type ChangeDetail,
  change,
  directionOf,
  oneLine,
  paired,
  switched,
  UNPROVEN,
  without,
} from "./change.ts";
import { diffSchemas } from "./schemas.ts";
import { canExceed, type RuleStrength } from "./strength.ts";

export interface DiffContext {
  expressions: Expressions;
  /** Whether some condition of either bundle may read this variable. */
  isRead(variable: string): boolean;
}

export function diffTool(was: Tool | undefined, now: Tool, context: DiffContext): ChangeDetail[] {
  if (!was) {
    const reach = now.match === undefined ? "" : `it stands for ${now.match}, `;
    return change(
      "widens",
      `is new: ${reach}its effect is ${now.listing.effect}, and ${gateOf(now)}`,
    );
  }
  const [old, fresh] = [was.listing, now.listing];
  // Every key has an entry, so that a new one cannot be left uncompared. Gates are among the rules.
  const byKey: Record<Exclude<keyof ToolSpec, "name" | "authorize">, ChangeDetail[]> = {
    match: altered("may_widen", "stands for other tools", was.match, now.match),
    effect: altered(
      "may_widen",
      "has another effect, by which rules may pick it",
      old.effect,
      fresh.effect,
    ),
    category: altered(
      "may_widen",
      "has another category, by which rules may pick it",
      old.category,
      fresh.category,
    ),
    description:
      old.description?.trim() === fresh.description?.trim()
        ? []
        : change("other", "has another description"),
    inputSchema: diffSchemas(old.inputSchema, fresh.inputSchema),
    facts: diffFacts(was.facts, now.facts, context.expressions),
    auditFields: [
      ...without(now.auditFields, was.auditFields).flatMap((it) =>
        change("widens", `now shows input.${it} to those who read the audit log`),
      ),
      ...without(was.auditFields, now.auditFields).flatMap((it) =>
        change("other", `no longer logs input.${it}`),
      ),
    ],
    runsAt: fresh.runsAt
      ? altered("widens", "runs where no guard sees its calls", old.runsAt, fresh.runsAt)
      : altered("narrows", "now runs behind the guard", old.runsAt, fresh.runsAt),
    summary: altered(
      now.summary ? "may_widen" : "other",
      now.summary ? "tells approvers and the audit log something else of a call" : "has no summary",
      was.summary && oneLine(was.summary.source),
      now.summary && oneLine(now.summary.source),
    ),
    editable: [
      ...switched(
        was.editable !== false,
        now.editable !== false,
        "now lets the requester edit a call",
        "no longer lets the requester edit a call",
      ),
      ...switched(
        was.editable === "anyone",
        now.editable === "anyone",
        "now lets approvers edit a call",
        "no longer lets approvers edit a call",
      ),
    ],
    remember: diffRemember(was.remember?.source, now.remember?.source, context.expressions),
    untrusted: diffUntrusted(was.untrusted, now.untrusted, context),
  };
  return Object.values(byKey).flat();
}

function gateOf({ gate }: Tool): string {
  if (!gate) return "it has no gate";
  return gate.when ? `it asks when ${oneLine(gate.when.source)}` : "it always asks";
}

/** Rules are compared as if they read the same facts, so any change to those may widen. */
function diffFacts(
  was: readonly DeclaredFact[],
  now: readonly DeclaredFact[],
  expressions: Expressions,
): ChangeDetail[] {
  const byName = (facts: readonly DeclaredFact[]): Map<string, DeclaredFact> =>
    new Map(facts.map((fact) => [fact.name, fact]));
  return paired(byName(was), byName(now)).flatMap(([name, old, fresh]) => {
    const isRespelled = old && fresh && expressions.areSame(old.where?.source, fresh.where?.source);
    const before = old && describeFact(isRespelled ? { ...old, where: fresh.where } : old);
    const message = fresh
      ? `takes facts.${name} from ${old ? "other" : "earlier"} results`
      : `no longer takes facts.${name} from earlier results, so its backend may submit it`;
    return altered("may_widen", message, before, fresh && describeFact(fresh));
  });
}

function describeFact({ from, where, maxAgeMs }: DeclaredFact): string {
  return [
    `from ${without(from, []).join(", ")}`,
    ...(where ? [`where ${oneLine(where.source)}`] : []),
    ...(maxAgeMs < Infinity ? [`at most ${formatDuration(maxAgeMs)} old`] : []),
  ].join("; ");
}

function diffRemember(
  was: string | undefined,
  now: string | undefined,
  expressions: Expressions,
): ChangeDetail[] {
  const frees = (when?: string): RuleStrength[] => (when ? [{ when, ifTrue: 1, ifError: 0 }] : []);
  const direction = directionOf(
    canExceed(frees(now), frees(was), expressions),
    canExceed(frees(was), frees(now), expressions),
  );
  if (!direction) return [];
  const message =
    direction === "may_widen"
      ? `has a remember condition that ${UNPROVEN}`
      : `lets a remembered answer free ${direction === "widens" ? "more" : "fewer"} calls`;
  return altered(direction, message, was && oneLine(was), now && oneLine(now));
}

function diffUntrusted(was: boolean, now: boolean, { isRead }: DiffContext): ChangeDetail[] {
  if (was === now) return [];
  if (was) return change("widens", "no longer sets history.untrusted");
  return isRead("history")
    ? change("may_widen", "now sets history.untrusted, and conditions read the history")
    : change("narrows", "now sets history.untrusted");
}
