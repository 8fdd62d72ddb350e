import { type Path, Report } from "../../../core/bundle/document/problem.ts";
import { hasAuthorize, obliges } from "../../../core/bundle/validate/gates.ts";
import { checkInputSchemas } from "../../../core/bundle/validate/input-schemas.ts";
import type {
  AgentPart,
  Outline,
  RulePart,
  ToolPart,
} from "../../../core/bundle/validate/outline.ts";
import { Timestamp } from "../../../core/cel/values.ts";
import { toolAttributes } from "../../../core/policy/compile-agent.ts";
import { variablesFor } from "../../../core/policy/lazy-condition.ts";
import type { JsonObject } from "../../../core/protocol/json.ts";
import { ConditionAnalysis } from "./analysis.ts";
import { findHoles, type Hole, mayHaveHole, type ToolContext } from "./find.ts";
import { applyEdits } from "./repair.ts";
import type { Meter } from "./search.ts";
import { ANY_SHAPE, Shape } from "./shape.ts";

// Each gate adds its share of work to a common fund, and may draw on what the others left.
// So an intricate gate is searched in full, and the whole grows only with the number of gates.
const OPENING_FUND = { bundle: 4_000_000, tenant: 100_000 };
const SHARE_OF_A_GATE = 1000;
const MOST_FOR_A_GATE = 1_000_000;
const REPAIR_ROUNDS = 4;

/** Warns of each gate whose free side is open where its author probably thought it closed. */
export function checkHoles(outline: Outline, report: Report): void {
  const contexts = new ToolContexts(outline);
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
    const left = findHoles(repaired, rest, meter);
    return left.length > 0 ? repair(repaired, left, rest, meter, round + 1) : source;
  }

  function check(source: unknown, path: Path, tools: Iterable<PlacedTool>, policy?: string): void {
    const gate = typeof source === "string" ? contexts.read(source) : undefined;
    if (!gate || !mayHaveHole(gate)) return;
    fund += SHARE_OF_A_GATE;
    const meter = { left: Math.min(fund, MOST_FOR_A_GATE) };
    fund -= meter.left;
    for (const placed of tools) {
      if (meter.left-- <= 0) break;
      if (policy !== undefined && policy !== placed.agent.spec.authorizationPolicyId) continue;
      const context = contexts.of(placed);
      const holes = context ? findHoles(gate, context, meter) : [];
      if (!context || holes.length === 0) continue;
      const repaired = repair(gate, holes, context, meter);
      for (const hole of holes) {
        const message = describeHole(hole, placed.tool.spec.name ?? "", repaired);
        report.warning("gate_hole", path, message, hole.possibleHole.offset, hole.example);
      }
      break;
    }
    fund += Math.max(0, meter.left);
  }

  for (const placed of outline.isTenant ? [] : contexts.tools) {
    check(placed.tool.spec.authorize, [...placed.tool.path, "authorize"], [placed]);
  }
  for (const rule of outline.rules) {
    if (rule.spec.resourceType !== "tool" || !obliges(rule, "requires-approval")) continue;
    check(rule.spec.when, [...rule.path, "when"], contexts.toolsNamedBy(rule), rule.policy);
  }
}

/** Ends with the repaired condition, quoted so that it can be pasted into YAML. */
export function describeHole(hole: Hole, tool: string, repaired: string): string {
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

export interface PlacedTool {
  readonly agent: AgentPart;
  readonly tool: ToolPart;
}

/** Finds the tools that a rule names and the rules that name a tool, without pairing them all. */
export class ToolContexts {
  readonly tools: readonly PlacedTool[];
  readonly #outline: Outline;
  readonly #toolsByName: ReadonlyMap<string | undefined, PlacedTool[]>;
  /** By `bucketKey`. Each holds the `when`s of its rules. */
  readonly #buckets = new Map<string, Set<string | undefined>>();
  readonly #readBuckets = new Map<string, (ConditionAnalysis | undefined)[]>();
  readonly #analyses = new Map<string, ConditionAnalysis | undefined>();
  readonly #shapes = new Map<string, Shape | undefined>();
  readonly #contexts = new Map<ToolPart, ToolContext | undefined>();

  constructor(outline: Outline) {
    this.#outline = outline;
    this.tools = outline.agents.flatMap((agent) => agent.tools.map((tool) => ({ agent, tool })));
    this.#toolsByName = Map.groupBy(this.tools, ({ tool }) => tool.spec.name);
    for (const rule of outline.rules) {
      const { kind, spec, policy } = rule;
      const decides = kind === "permission" || spec.deny || obliges(rule, "requires-approval");
      if (spec.resourceType !== "tool" || !decides) continue;
      for (const id of spec.ids ?? [undefined]) {
        const bucket = bucketKey(kind, policy, id);
        this.#buckets.set(bucket, (this.#buckets.get(bucket) ?? new Set()).add(spec.when));
      }
    }
  }

  /** Nothing for a condition that does not parse. */
  read(source: string | boolean | undefined): ConditionAnalysis | undefined {
    if (typeof source !== "string") return undefined;
    if (!this.#analyses.has(source)) {
      const parsed = this.#outline.parse(source, variablesFor("tool"));
      this.#analyses.set(
        source,
        parsed.ok ? new ConditionAnalysis(source, parsed.expr) : undefined,
      );
    }
    return this.#analyses.get(source);
  }

  *toolsNamedBy({ spec: { ids } }: RulePart): Generator<PlacedTool> {
    if (!ids) yield* this.tools;
    for (const id of ids ?? []) yield* this.#toolsByName.get(id) ?? [];
  }

  /** Nothing for a tool with an error of its own. */
  of(placed: PlacedTool): ToolContext | undefined {
    if (!this.#contexts.has(placed.tool)) this.#contexts.set(placed.tool, this.#contextOf(placed));
    return this.#contexts.get(placed.tool);
  }

  #contextOf({ agent, tool }: PlacedTool): ToolContext | undefined {
    const { name, effect, category, authorize } = tool.spec;
    const input = this.#shapeOf(tool);
    if (name === undefined || effect === undefined || !input) return undefined;
    const buckets = (
      kind: RulePart["kind"],
      policy?: string,
    ): (ConditionAnalysis | undefined)[][] =>
      [name, undefined].map((id) => this.#readBucket(bucketKey(kind, policy, id)));
    const policy = agent.spec.authorizationPolicyId;
    return {
      input,
      scope: { resource: toolAttributes(agent.name, { name, effect, category }), tool: { name } },
      guards: [
        hasAuthorize(tool) ? [this.read(authorize)] : [],
        ...buckets("restriction"),
        ...(policy === undefined ? [] : buckets("restriction", policy)),
      ],
      grants: buckets("permission"),
    };
  }

  #readBucket(bucket: string): (ConditionAnalysis | undefined)[] {
    const sources = this.#buckets.get(bucket);
    if (!sources) return [];
    // One rule without a condition settles what the bucket says.
    const analyses =
      this.#readBuckets.get(bucket) ??
      (sources.has(undefined) ? [undefined] : [...sources].map((source) => this.read(source)));
    this.#readBuckets.set(bucket, analyses);
    return analyses;
  }

  #shapeOf(tool: ToolPart): Shape | undefined {
    const schema = tool.spec.inputSchema as JsonObject | undefined;
    if (!schema) return ANY_SHAPE;
    const key = JSON.stringify(schema);
    if (!this.#shapes.has(key)) {
      const faults = new Report(() => ({ line: 0, column: 0 }));
      checkInputSchemas({ ...this.#outline, tools: [tool] }, faults);
      this.#shapes.set(key, faults.problems.length === 0 ? Shape.of(schema) : undefined);
    }
    return this.#shapes.get(key);
  }
}

function bucketKey(kind: RulePart["kind"], policy?: string, tool?: string): string {
  return JSON.stringify([kind, policy, tool]);
}
