import { Report } from "../../../core/bundle/document/problem.ts";
import { checkInputSchemas } from "../../../core/bundle/validate/input-schemas.ts";
import type {
  AgentPart,
  Outline,
  RulePart,
  ToolPart,
} from "../../../core/bundle/validate/outline.ts";
import { toolAttributes } from "../../../core/policy/compile-agent.ts";
import { variablesFor } from "../../../core/policy/lazy-condition.ts";
import type { JsonObject } from "../../../core/protocol/json.ts";
import { hasAuthorize, obliges } from "../reach.ts";
import type { Setting } from "./find.ts";
import { Reading } from "./reading.ts";
import { ANY_SHAPE, Shape } from "./shape.ts";

export interface PlacedTool {
  readonly agent: AgentPart;
  readonly tool: ToolPart;
}

/** Finds the tools that a rule names and the rules that name a tool, without pairing them all. */
export class Settings {
  readonly tools: readonly PlacedTool[];
  readonly #outline: Outline;
  readonly #toolsByName: ReadonlyMap<string | undefined, PlacedTool[]>;
  /** By `shelfOf`. Each holds the `when`s of its rules. */
  readonly #shelves = new Map<string, Set<string | undefined>>();
  readonly #readShelves = new Map<string, (Reading | undefined)[]>();
  readonly #readings = new Map<string, Reading | undefined>();
  readonly #shapes = new Map<string, Shape | undefined>();
  readonly #settings = new Map<ToolPart, Setting | undefined>();

  constructor(outline: Outline) {
    this.#outline = outline;
    this.tools = outline.agents.flatMap((agent) => agent.tools.map((tool) => ({ agent, tool })));
    this.#toolsByName = Map.groupBy(this.tools, ({ tool }) => tool.spec.name);
    for (const rule of outline.rules) {
      const { kind, spec, policy } = rule;
      const decides = kind === "permission" || spec.deny || obliges(rule, "requires-approval");
      if (spec.resourceType !== "tool" || !decides) continue;
      for (const id of spec.ids ?? [undefined]) {
        const shelf = shelfOf(kind, policy, id);
        this.#shelves.set(shelf, (this.#shelves.get(shelf) ?? new Set()).add(spec.when));
      }
    }
  }

  /** Nothing for a condition that does not parse. */
  read(source: string | boolean | undefined): Reading | undefined {
    if (typeof source !== "string") return undefined;
    if (!this.#readings.has(source)) {
      const parsed = this.#outline.parse(source, variablesFor("tool"));
      this.#readings.set(source, parsed.ok ? new Reading(source, parsed.expr) : undefined);
    }
    return this.#readings.get(source);
  }

  *toolsNamedBy({ spec: { ids } }: RulePart): Generator<PlacedTool> {
    if (!ids) yield* this.tools;
    for (const id of ids ?? []) yield* this.#toolsByName.get(id) ?? [];
  }

  /** Nothing for a tool with an error of its own. */
  of(placed: PlacedTool): Setting | undefined {
    if (!this.#settings.has(placed.tool)) this.#settings.set(placed.tool, this.#settingOf(placed));
    return this.#settings.get(placed.tool);
  }

  #settingOf({ agent, tool }: PlacedTool): Setting | undefined {
    const { name, effect, category, authorize } = tool.spec;
    const input = this.#shapeOf(tool);
    if (name === undefined || effect === undefined || !input) return undefined;
    const shelves = (kind: RulePart["kind"], policy?: string): (Reading | undefined)[][] =>
      [name, undefined].map((id) => this.#readShelf(shelfOf(kind, policy, id)));
    const policy = agent.spec.authorizationPolicyId;
    return {
      input,
      scope: { resource: toolAttributes(agent.name, { name, effect, category }), tool: { name } },
      guards: [
        hasAuthorize(tool) ? [this.read(authorize)] : [],
        ...shelves("restriction"),
        ...(policy === undefined ? [] : shelves("restriction", policy)),
      ],
      grants: shelves("permission"),
    };
  }

  #readShelf(shelf: string): (Reading | undefined)[] {
    const sources = this.#shelves.get(shelf);
    if (!sources) return [];
    // One rule without a condition settles what the shelf says.
    const readings =
      this.#readShelves.get(shelf) ??
      (sources.has(undefined) ? [undefined] : [...sources].map((source) => this.read(source)));
    this.#readShelves.set(shelf, readings);
    return readings;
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

function shelfOf(kind: RulePart["kind"], policy?: string, tool?: string): string {
  return JSON.stringify([kind, policy, tool]);
}
