import type { AgentPart, RulePart, ToolPart } from "../../core/bundle/validate/outline.ts";
import { type RequestBudget, withinRequestBudget } from "../../core/cel/budget.ts";
import { ConditionError, type Outcomes } from "../../core/cel/index.ts";
import { toolAttributes } from "../../core/policy/compile-agent.ts";
import { LazyCondition, type Parser, variablesFor } from "../../core/policy/lazy-condition.ts";

export interface Reach extends Outcomes {
  rule: RulePart;
  /** Whether its condition reads something that is only known once there is a call. */
  readsCall: boolean;
}

const ALWAYS = { canBeTrue: true, canBeFalse: false, canFail: false, readsCall: false };
const ANYTHING: Outcomes = { canBeTrue: true, canBeFalse: true, canFail: true };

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
    { spec: { name, effect, category } }: ToolPart,
    budget?: RequestBudget,
  ): Reach[] {
    if (name === undefined || effect === undefined) return [];
    const scope = {
      resource: toolAttributes(agent.name, { name, effect, category }),
      tool: { name },
    };
    return [...(this.#byTool.get(name) ?? []), ...(this.#byTool.get(undefined) ?? [])]
      .filter(
        ({ rule }) => rule.policy === undefined || rule.policy === agent.spec.authorizationPolicyId,
      )
      .map(({ rule, when }) => {
        if (!when) return { rule, ...ALWAYS };
        const outcomes = withinRequestBudget(() => when.foreseeForAnybody(scope), budget);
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
