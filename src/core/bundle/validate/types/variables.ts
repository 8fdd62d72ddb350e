import { EFFECTS } from "../../../policy/spec.ts";
import type { JsonObject } from "../../../protocol/json.ts";
import type { Report } from "../../document/problem.ts";
import { filterableTypesOf } from "../filterable.ts";
import type { Outline, ToolPart } from "../outline.ts";
import { typeOfSchema } from "./schema.ts";
import { ANY, BOOL, listOf, MAP, NUMBER, oneOf, recordOf, STRING, type Type } from "./type.ts";

export type Variables = ReadonlyMap<string, Type>;

const ATTRIBUTE_TYPES = { string: STRING, number: NUMBER, boolean: BOOL, list: listOf(STRING) };

/** The types of the variables that one bundle's conditions see. */
export class VariableTypes {
  readonly #report: Report;
  readonly #anywhere: Variables;
  readonly #byResourceType = new Map<string, Variables>();
  readonly #byTool = new Map<ToolPart, Variables>();

  constructor({ bundle, agents, tools }: Outline, report: Report) {
    const record = (fields: Record<string, Type>): Type => recordOf(Object.entries(fields));
    const toolName = oneOf(
      tools.flatMap(({ spec }) => spec.name ?? []),
      "tool",
    );
    const roles = listOf(oneOf(Object.keys(bundle.roles ?? {}), "role"));
    const totals = Object.keys(bundle.totals ?? {}).map((name) => [name, NUMBER] as const);
    this.#report = report;
    this.#anywhere = new Map<string, Type>([
      ["principal", record({ id: STRING, tenantId: STRING, roles, attributes: MAP, claims: MAP })],
      ["resource", MAP],
      ["now", { kinds: ["timestamp"] }],
      ["tool", record({ name: toolName, id: STRING })],
      ["history", record({ untrusted: BOOL, tools: listOf(toolName) })],
      ["totals", recordOf(totals, "unknown_total")],
      ["facts", MAP],
      ["input", ANY],
      ["approved", ANY],
    ]);

    const agent = oneOf(
      agents.map(({ name }) => name),
      "agent",
    );
    const category = oneOf(tools.flatMap(({ spec }) => spec.category ?? []));
    this.#declare("tool", record({ id: toolName, agent, effect: oneOf(EFFECTS), category }));
    for (const [name, fields] of filterableTypesOf(bundle)) {
      const types = Array.from(fields, ([field, type]) => [field, ATTRIBUTE_TYPES[type]] as const);
      this.#declare(name, recordOf(types, "unfilterable_condition"));
    }
  }

  forResourceType(name: string): Variables {
    return this.#byResourceType.get(name) ?? this.#anywhere;
  }

  forTool(tool: ToolPart): Variables {
    const variables = this.#byTool.get(tool) ?? this.#variablesOf(tool);
    this.#byTool.set(tool, variables);
    return variables;
  }

  #declare(name: string, resource: Type): void {
    this.#byResourceType.set(name, new Map(this.#anywhere).set("resource", resource));
  }

  #variablesOf({ spec, path }: ToolPart): Variables {
    const isSound = spec.inputSchema && !this.#report.mentions([...path, "inputSchema"]);
    const input = isSound ? typeOfSchema(spec.inputSchema as JsonObject) : ANY;
    const variables = new Map(this.forResourceType("tool"));
    const resource = variables.get("resource") ?? MAP;
    if (spec.category === undefined) variables.set("resource", withoutCategory(resource));
    return variables.set("input", input).set("approved", input);
  }
}

function withoutCategory(resource: Type): Type {
  const absent = { is: "optional", type: STRING } as const;
  return {
    ...MAP,
    field: (name) => (name === "category" ? absent : (resource.field?.(name) ?? absent)),
  };
}
