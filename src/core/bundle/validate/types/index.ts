import { pathOf, readOf } from "../../../cel/ast.ts";
import type { Expr } from "../../../cel/index.ts";
import { EFFECTS } from "../../../policy/spec.ts";
import type { JsonObject } from "../../../protocol/json.ts";
import type { Path, Report } from "../../document/problem.ts";
import { filterableTypesOf } from "../conditions.ts";
import {
  approversOf,
  factsOf,
  type Outline,
  type Site,
  settledFor,
  sitesOf,
  type ToolPart,
  type ToolTarget,
} from "../outline.ts";
import { type Context, Inference, type TypeProblem } from "./infer.ts";
import { SchemaNode } from "./schema.ts";
import {
  ANY,
  BOOL,
  type CelKind,
  listOf,
  MAP,
  NUMBER,
  NUMERIC_KINDS,
  Operations,
  oneOf,
  recordOf,
  STRING,
  type Type,
} from "./type.ts";

const OPENS_WHEN = {
  permission: true,
  remember: true,
  restriction: false,
  gate: false,
  sum: undefined,
};

/** Types each condition against the bundle's names, its resource types and its tools' schemas. */
export function checkTypes(outline: Outline, report: Report): void {
  const types = new VariableTypes(outline, report);
  const operations = new Operations();

  for (const site of sitesOf(outline)) {
    const { condition, kind, path, targets = [] } = site;
    if (!condition) continue;
    const infer = (context: Context): Inference => {
      const inference = new Inference(condition.source, operations);
      const wanted = kind === "sum" ? NUMERIC_KINDS : (["bool"] as const);
      inference.expect(condition.expr, { ...context, opensWhen: OPENS_WHEN[kind] }, wanted);
      return inference;
    };

    const forAnyTool = infer({ variables: types.forResourceType(site.resourceType) });
    const perTool = (condition.readsTool ? targets : []).map((target) => ({
      target,
      ...infer({ variables: types.forTool(target.tool), settled: (it) => settledFor(target, it) }),
    }));
    const told = new Set(forAnyTool.findings.map(({ at }) => at));
    const findings = [
      ...forAnyTool.findings,
      ...combine(perTool, site).filter(({ at }) => !told.has(at)),
    ].filter(({ at }) => !report.mentions(path, at.span.offset));
    for (const { code, at, message, isError, misspelt } of findings) {
      const hint = misspelt ? report.suggest(misspelt.name, misspelt.known) : "";
      report[isError ? "error" : "warning"](code, path, message + hint, at.span.offset);
    }
  }
}

/**
 * Warnings only: a summary that fails stops no call, `principals` that fail deny it, and a `where`
 * that fails does not match.
 */
export function checkValueTypes(outline: Outline, report: Report): void {
  const types = new VariableTypes(outline, report);
  const operations = new Operations();
  function check(source: unknown, path: Path, variables: Variables, kind: CelKind): void {
    if (typeof source !== "string" || report.mentions(path)) return;
    const parsed = outline.parse(source, [...variables.keys()]);
    if (!parsed.ok) return;
    const inference = new Inference(source, operations);
    inference.expect(parsed.expr, { variables }, [kind]);
    for (const { code, at, message, misspelt } of inference.findings) {
      const hint = misspelt ? report.suggest(misspelt.name, misspelt.known) : "";
      report.warning(code, path, message + hint, at.span.offset);
    }
  }
  for (const tool of outline.isTenant ? [] : outline.tools) {
    if (tool.spec.summary === undefined && !tool.spec.facts) continue;
    const variables = types.forTool(tool);
    check(tool.spec.summary, [...tool.path, "summary"], variables, "string");
    for (const { spec, path } of factsOf(tool)) {
      check(spec.where, [...path, "where"], variables, "bool");
    }
  }
  for (const { spec, path } of outline.rules.flatMap(approversOf)) {
    check(spec.principals, [...path, "principals"], types.forResourceType("tool"), "list");
  }
}

interface ToolFindings extends Pick<Inference, "findings" | "resolved"> {
  target: ToolTarget;
}

/** One finding for each place, however many tools the rule covers. */
function combine(perTool: readonly ToolFindings[], { kind, rule }: Site): TypeProblem[] {
  const all = perTool.flatMap(({ target, findings }) => findings.map((it) => ({ ...it, target })));
  const byPlace: Map<Expr, typeof all> = Map.groupBy(all, ({ at }) => at);
  return [...byPlace].flatMap(([at, group]) => {
    const [first] = group;
    if (!first) return [];
    // A permission that fails on a tool just does not grant it, which is how many pick their tools.
    const copes = first.isGuarded || kind === "permission";
    const suitsAnother = first.isGuarded !== undefined && perTool.some((it) => it.resolved.has(at));
    if (copes && (suitsAnother || (pathOf(at) === "resource.category" && !first.misspelt)))
      return [];
    // A rule without ids may be waiting for a tool that is yet to come.
    const isError =
      (!rule || rule.spec.ids !== undefined) &&
      group.filter((it) => it.isError).length === perTool.length;
    const whose = kind === "gate" || kind === "remember" ? "" : `for "${first.target.name}", `;
    return [{ ...first, isError, message: whose + first.message }];
  });
}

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
      [
        "tool",
        record({ name: tools.some(({ spec }) => spec.match) ? STRING : toolName, id: STRING }),
      ],
      ["history", record({ untrusted: BOOL, tools: listOf(toolName) })],
      ["totals", recordOf(totals, "unknown_total")],
      ["facts", MAP],
      ["input", ANY],
      ["approved", ANY],
      ["result", record({ tool: STRING, input: ANY, output: ANY })],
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

  /** Undefined if the tool's schema has an error. */
  inputOf(tool: ToolPart): SchemaNode | undefined {
    const input = this.forTool(tool).get("input");
    if (input instanceof SchemaNode) return input;
    return tool.spec.inputSchema ? undefined : SchemaNode.of();
  }

  #declare(name: string, resource: Type): void {
    this.#byResourceType.set(name, new Map(this.#anywhere).set("resource", resource));
  }

  #variablesOf({ spec, path }: ToolPart): Variables {
    const isSound = spec.inputSchema && !this.#report.mentions([...path, "inputSchema"]);
    const input = isSound ? SchemaNode.of(spec.inputSchema as JsonObject) : ANY;
    const variables = new Map(this.forResourceType("tool"));
    const resource = variables.get("resource") ?? MAP;
    if (spec.category === undefined) variables.set("resource", withoutCategory(resource));
    if (spec.facts) variables.set("facts", factsType(spec.facts));
    return variables.set("input", input).set("approved", input);
  }
}

/** The type of a path, such as `input.amount`. */
export function typeAt(path: Expr, variables: Variables): Type {
  if (path.kind === "variable") return variables.get(path.name) ?? ANY;
  const read = readOf(path);
  const field = read && typeAt(read.target, variables).field?.(read.field);
  return field && "type" in field ? field.type : ANY;
}

/** A declared fact may be absent. Of one that a backend submits, nothing is known. */
function factsType(declared: object): Type {
  return {
    ...MAP,
    field: (name) => ({ is: Object.hasOwn(declared, name) ? "optional" : "required", type: ANY }),
  };
}

function withoutCategory(resource: Type): Type {
  const absent = { is: "optional", type: STRING } as const;
  return {
    ...MAP,
    field: (name) => (name === "category" ? absent : (resource.field?.(name) ?? absent)),
  };
}
