import type { Path, Report } from "../../../core/bundle/document/problem.ts";
import { hasAuthorize, obliges } from "../../../core/bundle/validate/gates.ts";
import {
  appliesTo,
  type Outline,
  type RulePart,
  type ToolTarget,
  targetsOf,
} from "../../../core/bundle/validate/outline.ts";
import type { VariableTypes } from "../../../core/bundle/validate/types/index.ts";
import { Timestamp } from "../../../core/cel/values.ts";
import { variablesFor } from "../../../core/policy/lazy-condition.ts";
import { remembered } from "../../conditions/expressions.ts";
import type { Meter } from "../../conditions/search.ts";
import { ConditionAnalysis } from "./analysis.ts";
import { findHoles, type Hole, mayHaveHole, type ToolContext } from "./find.ts";
import { applyEdits } from "./repair.ts";

// Each gate adds its share of work to a common fund, and may draw on what the others left.
// So an intricate gate is searched in full, and the whole grows only with the number of gates.
const OPENING_FUND = { bundle: 4_000_000, tenant: 100_000 };
const SHARE_OF_A_GATE = 1000;
const MOST_FOR_A_GATE = 1_000_000;
const REPAIR_ROUNDS = 4;
const SEARCH_INCOMPLETE =
  "the search for holes ran out of its budget here, so this condition may have one; simplify it, narrow its rule with ids, or cover it with tests";

/** Warns of each gate whose free side is open where its author probably thought it closed. */
export function checkHoles(outline: Outline, types: VariableTypes, report: Report): void {
  const contexts = new ToolContexts(outline, types);
  let fund = outline.isTenant ? OPENING_FUND.tenant : OPENING_FUND.bundle;

  /** Closing one hole can lay another open, where two tests of a field covered for each other. */
  function repair(
    gate: ConditionAnalysis,
    holes: Hole[],
    context: ToolContext,
    meter: Meter,
    round = 1,
  ): string {
    const edits = holes.flatMap(({ possibleHole }) => possibleHole.repair());
    const source = applyEdits(gate.source, edits);
    const mayOpenAnother = gate.textTests.length > 0 && round < REPAIR_ROUNDS;
    const repaired = mayOpenAnother && contexts.read(source);
    if (!repaired) return source;
    const guards = context.guards.map((list) => list.filter((guard) => guard !== gate));
    const rest = { ...context, guards };
    const left = findHoles(repaired, rest, meter) ?? [];
    return left.length > 0 ? repair(repaired, left, rest, meter, round + 1) : source;
  }

  function check(source: unknown, path: Path, tools: Iterable<ToolTarget>, policy?: string): void {
    const gate = contexts.read(source);
    if (!gate || !mayHaveHole(gate)) return;
    fund += SHARE_OF_A_GATE;
    const meter = { left: Math.min(fund, MOST_FOR_A_GATE) };
    fund -= meter.left;
    for (const target of tools) {
      const hasWorkLeft = meter.left-- > 0;
      const context = appliesTo({ policy }, target) ? contexts.of(target) : undefined;
      if (hasWorkLeft && !context) continue;
      const holes = hasWorkLeft && context ? findHoles(gate, context, meter) : undefined;
      if (!holes || !context) {
        report.warning("hole_search_incomplete", path, SEARCH_INCOMPLETE);
        break;
      }
      if (holes.length === 0) continue;
      const repaired = repair(gate, holes, context, meter);
      for (const hole of holes) {
        const message = describeHole(hole, target.name, repaired);
        report.warning("gate_hole", path, message, hole.possibleHole.offset, hole.example);
      }
      break;
    }
    fund += Math.max(0, meter.left);
  }

  for (const target of outline.isTenant ? [] : contexts.tools) {
    check(target.tool.spec.authorize, [...target.tool.path, "authorize"], [target]);
  }
  for (const rule of outline.rules) {
    if (rule.spec.resourceType !== "tool" || !obliges(rule, "requires-approval")) continue;
    check(rule.spec.when, [...rule.path, "when"], contexts.toolsNamedBy(rule), rule.policy);
  }
}

/** Ends with the repaired condition, quoted so that it can be pasted into YAML. */
function describeHole(hole: Hole, tool: string, repaired: string): string {
  const { possibleHole, example, assumptions } = hole;
  const given = assumptions.map(([name, value]) => `${name} is ${describeValue(value)}`);
  const when = given.length > 0 ? ` when ${given.join(" and ")}` : "";
  const call = `"${tool}" runs unasked with ${JSON.stringify(example)}${when}`;
  return `${possibleHole.cause}, so ${call}; write '${repaired.replaceAll("'", "''")}'`;
}

function describeValue(value: unknown): string {
  if (value instanceof Timestamp) return new Date(value.epochMs).toISOString();
  return value === undefined ? "absent" : JSON.stringify(value);
}

/** Finds the tools that a rule names and the rules that name a tool, without pairing them all. */
class ToolContexts {
  readonly tools: readonly ToolTarget[];
  readonly #outline: Outline;
  readonly #types: VariableTypes;
  readonly #toolsByName: ReadonlyMap<string | undefined, ToolTarget[]>;
  /** The `when`s of the rules, by `bucketKey`. */
  readonly #buckets = new Map<string, Set<string | undefined>>();
  readonly #readBuckets = new Map<string, (ConditionAnalysis | undefined)[]>();
  readonly #analyses = new Map<string, ConditionAnalysis | undefined>();

  constructor(outline: Outline, types: VariableTypes) {
    this.#outline = outline;
    this.#types = types;
    this.tools = targetsOf(outline);
    this.#toolsByName = Map.groupBy(this.tools, ({ name }) => name);
    for (const rule of outline.rules) {
      const { kind, spec, policy } = rule;
      const decides = kind === "permission" || spec.deny || obliges(rule, "requires-approval");
      if (spec.resourceType !== "tool" || !decides) continue;
      for (const id of spec.ids ?? [undefined]) {
        remembered(this.#buckets, bucketKey(kind, policy, id), () => new Set()).add(spec.when);
      }
    }
  }

  /** Undefined for anything but a condition that parses. */
  read(source: unknown): ConditionAnalysis | undefined {
    if (typeof source !== "string") return undefined;
    return remembered(this.#analyses, source, () => {
      const parsed = this.#outline.parse(source, variablesFor("tool"));
      return parsed.ok ? new ConditionAnalysis(source, parsed.expr) : undefined;
    });
  }

  *toolsNamedBy({ spec: { ids } }: RulePart): Generator<ToolTarget> {
    if (!ids) yield* this.tools;
    for (const id of ids ?? []) yield* this.#toolsByName.get(id) ?? [];
  }

  /** Undefined for a tool whose schema has an error. */
  of({ name, agent, tool, scope }: ToolTarget): ToolContext | undefined {
    const input = this.#types.inputOf(tool);
    const buckets = (kind: RulePart["kind"], policy?: string): ToolContext["guards"] =>
      [name, undefined].map((id) => this.#readBucket(bucketKey(kind, policy, id)));
    const policy = agent.spec.authorizationPolicyId;
    const guards = [
      hasAuthorize(tool) ? [this.read(tool.spec.authorize)] : [],
      ...buckets("restriction"),
      ...(policy === undefined ? [] : buckets("restriction", policy)),
    ];
    return input && { input, scope, guards, grants: buckets("permission") };
  }

  #readBucket(key: string): (ConditionAnalysis | undefined)[] {
    return remembered(this.#readBuckets, key, () => {
      const sources = [...(this.#buckets.get(key) ?? [])];
      // A rule without a condition always applies, so the others do not matter.
      return sources.includes(undefined) ? [undefined] : sources.map((it) => this.read(it));
    });
  }
}

function bucketKey(kind: RulePart["kind"], policy?: string, tool?: string): string {
  return JSON.stringify([kind, policy, tool]);
}
