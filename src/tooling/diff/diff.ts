import {
  type CompiledBundle,
  compileBundle,
  type Total,
  withInherited,
} from "../../core/policy/compile.ts";
import type { Bundle, RestrictionSpec } from "../../core/policy/spec.ts";
import { Expressions } from "../conditions/expressions.ts";
import { diffAgent } from "./agents.ts";
import { about, altered, type Change, DIRECTIONS, mapOf, paired } from "./change.ts";
import { grantsOf, type RuleClause, restrictionClausesOf } from "./clauses.ts";
import {
  diffAuditSink,
  diffChannel,
  diffResourceType,
  diffRoles,
  diffTotal,
  diffWebhook,
} from "./declarations.ts";
import { diffRules, type RuleSet } from "./rules.ts";

/** Pure. What differs between two checked bundles, widenings first. */
export function diffBundles(oldBundle: Bundle, newBundle: Bundle): Change[] {
  const [was, now] = [compileBundle(oldBundle), compileBundle(newBundle)];
  const grants = [grantRules(oldBundle, was), grantRules(newBundle, now)] as const;
  const restrictions = [
    restrictionRules(oldBundle, now),
    restrictionRules(newBundle, was),
  ] as const;
  const conditions = [
    ...[oldBundle, newBundle]
      .flatMap((it) => [...grantsOf(it), ...restrictionClausesOf(it)])
      .flatMap(({ when }) => when ?? []),
    ...[...was.totals, ...now.totals].map(({ sum }) => sum.source),
  ];
  const expressions = new Expressions();
  const text = conditions.join("\n");
  const context = { expressions, isRead: (variable: string) => text.includes(variable) };
  const totalsOf = ({ totals }: CompiledBundle): Map<string, Total> =>
    new Map(totals.map((it) => [it.name, it]));

  // Every key has an entry, so that a new one cannot be left uncompared.
  const byKey: Record<Exclude<keyof Bundle, "version" | "defaultRoles" | "policies">, Change[]> = {
    agents: paired(was.agents, now.agents).flatMap((it) => diffAgent(...it, context)),
    roles: [
      ...diffRoles(was, now, expressions.roleTest(conditions)),
      ...diffRules(...grants, expressions),
    ],
    restrictions: [
      ...diffRules(...restrictions, expressions),
      ...diffReasons(oldBundle, newBundle),
    ],
    totals: paired(totalsOf(was), totalsOf(now)).flatMap(([name, old, fresh]) =>
      about(`total ${name}`, diffTotal(old, fresh, context)),
    ),
    resourceTypes: paired(was.resourceTypes, now.resourceTypes).flatMap(([name, old, fresh]) =>
      about(`resource type ${name}`, diffResourceType(old, fresh)),
    ),
    webhook: about("webhook", diffWebhook(was.webhook, now.webhook)),
    auditSink: about("auditSink", diffAuditSink(oldBundle.auditSink, newBundle.auditSink)),
    channels: paired(was.channels, now.channels).flatMap(([name, old, fresh]) =>
      about(`channel ${name}`, diffChannel(old, fresh)),
    ),
    defaultAgent: about(
      "defaultAgent",
      altered(
        now.defaultAgent ? "may_widen" : "narrows",
        "changes who answers /chat",
        was.defaultAgent,
        now.defaultAgent,
      ),
    ),
  };
  const rank = ({ direction }: Change): number => DIRECTIONS.indexOf(direction);
  return Object.values(byKey)
    .flat()
    .sort((a, b) => rank(a) - rank(b));
}

function grantRules(bundle: Bundle, compiled: CompiledBundle): RuleSet {
  return { clauses: grantsOf(bundle), holdersFor: (role = "") => withInherited(compiled, [role]) };
}

/** A tool or agent that comes or goes is told as such, and takes its restrictions with it. */
function restrictionRules(bundle: Bundle, { agents }: CompiledBundle): RuleSet {
  const tools = new Set([...agents.values()].flatMap((agent) => [...agent.tools.keys()]));
  const isInBoth = ({ holder, resourceType, id, subject }: RuleClause): boolean => {
    if (holder !== undefined && !agents.has(holder)) return false;
    if (resourceType !== "tool" || id === undefined) return true;
    return (
      (subject.startsWith("gate ") ? agents.get(holder ?? "")?.tools : tools)?.has(id) === true
    );
  };
  return {
    clauses: restrictionClausesOf(bundle).filter(isInBoth),
    holdersFor: (agent) => [...new Set([agent, undefined])],
  };
}

function diffReasons(was: Bundle, now: Bundle): Change[] {
  const reasons = (specs: RestrictionSpec[], where = ""): [string, string][] =>
    specs.flatMap(({ id, deny }): [string, string][] => (deny ? [[id + where, deny.trim()]] : []));
  const reasonsOf = ({ restrictions = [], policies }: Bundle): Map<string, string> =>
    new Map([
      ...reasons(restrictions),
      ...[...mapOf(policies)].flatMap(([id, it]) => reasons(it.restrictions, ` of policy ${id}`)),
    ]);
  return paired(reasonsOf(was), reasonsOf(now)).flatMap(([id, old, fresh]) =>
    old && fresh
      ? about(`restriction ${id}`, altered("other", "gives another reason", old, fresh))
      : [],
  );
}
