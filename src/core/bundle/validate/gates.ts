import { type RequestBudget, withinRequestBudget } from "../../cel/budget.ts";
import { ConditionError, type PossibleResults } from "../../cel/index.ts";
import { ANSWER_PATH_KEYS, toolAttributes } from "../../policy/compile-agent.ts";
import { LazyCondition, type Parser, variablesFor } from "../../policy/lazy-condition.ts";
import { formatPath, type Report } from "../document/problem.ts";
import {
  type AgentPart,
  appliesTo,
  approversOf,
  type Outline,
  partsOf,
  type RulePart,
  type ToolPart,
  wrote,
} from "./outline.ts";

/** Each key that is useless alone, the key that it needs, and what would go wrong without it. */
const PAIRED_KEYS = [
  ["authorizeId", "memoryThreadId", "an answer could not name its conversation"],
  ["authorizeId", "authorizeAllow", "an answer could not say yes or no"],
  ["authorizeAllow", "authorizeId", "an answer could not name its call"],
] as const;

/** A gate needs a way to ask and a way to be told, or it could only ever deny. */
export function checkGates({ agents, rules }: Outline, report: Report): void {
  const asking = new ToolRules(rules.filter((rule) => obliges(rule, "requires-approval")));
  for (const agent of agents) {
    const { spec, path } = agent;
    for (const [key, needed, consequence] of PAIRED_KEYS) {
      if (!wrote(spec, key) || wrote(spec, needed)) continue;
      const message = `${key} needs ${needed}: without it ${consequence}`;
      report.error("half_wired_gate", [...path, needed], message);
    }

    const missing = missingGateSettings(agent);
    const gate = missing.length > 0 ? findGate(withDelegates(agent, agents), asking) : undefined;
    for (const { key, need } of gate ? missing : []) {
      report.error("half_wired_gate", [...path, key], `${gate} needs ${need}`);
    }
  }
}

/** What an agent would have to be given before any of its tools could have a gate. */
export function missingGateSettings({ spec }: AgentPart): { key: string; need: string }[] {
  const missing = [];
  const takenOverBy = ANSWER_PATH_KEYS.find((key) => wrote(spec, key));
  if (takenOverBy !== undefined && !wrote(spec, "authorizeId")) {
    const need = `authorizeId: setting ${takenOverBy} turns off the default answer headers, so no request could allow a call`;
    missing.push({ key: "authorizeId", need });
  }
  if (spec.emit !== undefined && !spec.emit.includes("tool_authorization")) {
    const need = "tool_authorization in emit: without it nobody would be asked";
    missing.push({ key: "emit", need });
  }
  return missing;
}

/** A delegate's gates are its own, but it asks on the conversation of whoever delegated to it. */
export function withDelegates(agent: AgentPart, agents: readonly AgentPart[]): AgentPart[] {
  const reached = new Set([agent]);
  for (const { spec } of reached) {
    for (const other of agents) if (spec.delegates?.includes(other.name)) reached.add(other);
  }
  return [...reached];
}

function findGate(agents: readonly AgentPart[], asking: ToolRules): string | undefined {
  for (const [agent, tool] of agents.flatMap((a) => a.tools.map((tool) => [a, tool] as const))) {
    const gate = `the gate on "${tool.spec.name}"`;
    if (hasAuthorize(tool)) return gate;
    const reach = asking.reaching(agent, tool).find(({ canBeTrue }) => canBeTrue);
    if (reach) return `${gate} (restriction "${reach.rule.spec.id}")`;
  }
  return undefined;
}

/** No guard sees the calls of a `runsAt` tool, so listing or hiding it is all that a policy can do. */
export function checkRunsAt({ agents, tools, rules }: Outline, report: Report): void {
  if (!tools.some(({ spec }) => spec.runsAt)) return;
  const toolRules = new ToolRules(rules);
  for (const agent of agents) {
    for (const tool of agent.tools) {
      const { name, runsAt } = tool.spec;
      if (!runsAt) continue;
      const because = `"${name}" runs at the ${runsAt}, where no guard sees its calls`;
      if (hasAuthorize(tool)) {
        report.error(
          "unguarded_tool",
          [...tool.path, "authorize"],
          `${because}, so it cannot have a gate`,
        );
      }
      for (const reach of toolRules.reaching(agent, tool)) {
        const need = guardNeededFor(reach);
        if (!need) continue;
        const message = `${because}, but ${formatPath(reach.rule.path)} ${need}; narrow that rule with ids`;
        report.error("unguarded_tool", [...tool.path, "runsAt"], message);
        // One rule for each tool, or the report could grow with rules times tools.
        break;
      }
    }
  }
}

/** What a rule would need a guard for, if anything. */
export function guardNeededFor({
  rule,
  readsCall,
  canBeTrue,
  canBeFalse,
  canFail,
}: RuleReach): string | undefined {
  if (canBeTrue && obliges(rule, "requires-approval")) return "can require approval for it";
  if (canBeTrue && obliges(rule, "redact")) return "can redact its output";
  const [canPass, canStop] =
    rule.kind === "permission" ? [canBeTrue, canBeFalse] : [canBeFalse, canBeTrue];
  const varies = readsCall && canPass && (canStop || canFail);
  return varies ? "depends on a call's input, id or time" : undefined;
}

/** Only a tool's call can wait for a person, and only a guard can change what runs. */
export function checkApprovals({ tools, rules }: Outline, report: Report): void {
  for (const { spec, path } of tools) {
    for (const key of ["editable", "remember"] as const) {
      if (!spec.runsAt || !spec[key]) continue;
      const message = `"${spec.name}" runs at the ${spec.runsAt}, where nobody is asked about its calls, so it cannot have ${key}`;
      report.error("unguarded_tool", [...path, key], message);
    }
  }
  for (const rule of rules) {
    for (const { spec, path } of approversOf(rule)) {
      if (rule.spec.resourceType !== "tool") {
        const message = "approvers can be asked only about a tool's call";
        report.error("approvers_without_call", path, message);
      } else if (!wrote(spec, "roles") && !wrote(spec, "principals")) {
        report.error(
          "missing_key",
          [...path, "roles"],
          "approvers needs roles, principals or both",
        );
      }
    }
  }
}

/** A total that counts a tool whose calls nobody sees would always be too low. */
export function checkTotals({ bundle, tools }: Outline, report: Report): void {
  const unseen = new Set(tools.flatMap(({ spec }) => (spec.runsAt ? [spec.name] : [])));
  for (const [name, total] of Object.entries(bundle.totals ?? {})) {
    for (const { spec: tool, path } of partsOf(total?.tools, ["totals", name, "tools"])) {
      if (!unseen.has(tool)) continue;
      report.error("unguarded_tool", path, `"${tool}" has runsAt, so its calls cannot be counted`);
    }
  }
}

export interface RuleReach extends PossibleResults {
  rule: RulePart;
  /** Whether its condition reads something that is only known once there is a call. */
  readsCall: boolean;
}

const ALWAYS = { canBeTrue: true, canBeFalse: false, canFail: false, readsCall: false };
const ANYTHING: PossibleResults = { canBeTrue: true, canBeFalse: true, canFail: true };

/** Finds the rules that may apply to a tool, for some principal and some call. */
export class ToolRules {
  /** Rules that list no ids are under `undefined`. */
  readonly #byTool = new Map<string | undefined, { rule: RulePart; when?: LazyCondition }[]>();

  constructor(rules: readonly RulePart[], parser?: Parser) {
    for (const rule of rules) {
      const { resourceType, ids, when: source } = rule.spec;
      if (resourceType !== "tool") continue;
      const when =
        source === undefined ? undefined : new LazyCondition(source, variablesFor("tool"), parser);
      for (const id of ids ? new Set(ids.flatMap((id) => id ?? [])) : [undefined]) {
        const listed = this.#byTool.get(id) ?? [];
        this.#byTool.set(id, listed);
        listed.push({ rule, when });
      }
    }
  }

  /** Once `budget` has run out, any condition is taken to be capable of anything. */
  reaching(
    agent: AgentPart,
    { spec: { name, match, effect, category } }: ToolPart,
    budget?: RequestBudget,
  ): RuleReach[] {
    if (name === undefined || effect === undefined) return [];
    const scope = {
      resource: toolAttributes(agent.name, { name, effect, category }),
      tool: { name },
    };
    return [...(this.#byTool.get(name) ?? []), ...(this.#byTool.get(undefined) ?? [])]
      .filter(({ rule }) => appliesTo(rule, { agent }))
      .map(({ rule, when }) => {
        if (!when) return { rule, ...ALWAYS };
        // Under `match`, `tool.name` may be any of many.
        const outcomes =
          match && when.source.includes("tool.name")
            ? ANYTHING
            : withinRequestBudget(() => when.evaluateForAnyPrincipal(scope), budget);
        return {
          rule,
          readsCall: when.readsCall(),
          ...(outcomes instanceof ConditionError ? ANYTHING : outcomes),
        };
      });
  }
}

export function hasAuthorize({ spec }: ToolPart): boolean {
  return spec.authorize !== undefined && spec.authorize !== false;
}

export function obliges({ spec }: RulePart, kind: "requires-approval" | "redact"): boolean {
  return spec.obligations?.some((obligation) => obligation?.kind === kind) ?? false;
}
