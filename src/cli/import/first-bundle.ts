import { Document, Scalar, visit } from "yaml";
import { formatPath } from "../../core/bundle/document/problem.ts";
import { type Problem, readBundleWithoutWarnings } from "../../core/bundle/read.ts";
import { removeUnsoundKeywords } from "../../core/bundle/validate/input-schemas.ts";
import type { Bundle, ToolSpec } from "../../core/policy/spec.ts";
import { CliError, EXIT } from "../command.ts";
import { harmless } from "../output/text.ts";
import type { FoundTool, Source } from "./source.ts";

export const ATTACH_SECRET = "BACKEND_KEY";

const PREFACE = ` yaml-language-server: $schema=./node_modules/countersign/schemas/bundle.json

 Written by \`countersign import\`. Every tool counts as destructive, and every call asks a person.
 For each tool, set its \`effect\` (read, internal-write, external-write or destructive). Then
 remove \`authorize\`, or narrow it to a condition such as "!(input.amount >= 0.0 && input.amount <= 10.0)".`;
const UNGATED = " No guard can hold its calls, so it is hidden until a role permits it.";
const READ_ONLY = " the server calls it read-only; check that before you write `read`";

export interface FirstBundle {
  text: string;
  tools: ToolSpec[];
  warnings: string[];
}

/** A bundle that passes the check, and under which no call runs unasked. */
export function firstBundle(source: Source, agent: string): FirstBundle {
  const warnings = [...source.warnings];
  const byName = new Map(source.tools.map((tool) => [tool.name, tool]));
  const tools = [...byName.values()].flatMap((tool) => soundPartOf(toSpec(tool), warnings));
  if (tools.length === 0) {
    const message = ["there are no tools to import", ...warnings].join("; ");
    throw new CliError("no_tools", message, EXIT.failed);
  }

  const document = new Document(bundleOf(agent, tools, source), {
    aliasDuplicateObjects: false,
    // Quotes `no` and `on`, for whoever reads the file with an older parser.
    compat: "yaml-1.1",
  });
  document.commentBefore = PREFACE;
  for (const [index, { name }] of tools.entries()) {
    const found = byName.get(name);
    const nodeOf = (key: string): Scalar =>
      document.getIn(["agents", agent, "tools", index, key], true) as Scalar;
    if (found?.runsAt) nodeOf("runsAt").comment = UNGATED;
    if (found?.claimsReadOnly) nodeOf("effect").comment = READ_ONLY;
  }

  const text = toYaml(document);
  const error = firstErrorIn(text);
  if (error) throw new CliError(error.code, `the bundle would be refused: ${error.message}`);
  return { text, tools, warnings };
}

function toSpec({ name, description, inputSchema, runsAt }: FoundTool): ToolSpec {
  const gate = runsAt ? { runsAt } : { authorize: true };
  // The gateway reads every schema as draft 2020-12, whatever this says.
  const { $schema: _, ...schema } = inputSchema ?? {};
  return { name, effect: "destructive", ...gate, description, inputSchema: inputSchema && schema };
}

function bundleOf(agent: string, tools: ToolSpec[], { mcp, model }: Partial<Source> = {}): Bundle {
  // By name, so that a tool which is added later is not permitted by accident.
  const ids = tools.filter(({ authorize }) => authorize).map(({ name }) => name);
  const permissions = [
    { action: "open", resourceType: "conversation" },
    ...(ids.length > 0 ? [{ action: "execute", resourceType: "tool", ids }] : []),
  ];
  return {
    version: 1,
    agents: { [agent]: { attach: { secret: ATTACH_SECRET }, mcp, model, tools } },
    defaultRoles: ["member"],
    roles: { member: { permissions } },
  };
}

/** Leaves out what the check would refuse, so that one odd tool does not cost the whole import. */
function soundPartOf(tool: ToolSpec, warnings: string[]): ToolSpec[] {
  const errorIn = (spec: ToolSpec): Problem | undefined =>
    firstErrorIn(JSON.stringify(bundleOf("agent", [spec])));
  const error = errorIn(tool);
  if (!error) return [tool];
  const inputSchema = structuredClone(tool.inputSchema);
  const removed = inputSchema ? removeUnsoundKeywords(inputSchema) : [];
  if (!errorIn({ ...tool, inputSchema })) {
    const places = removed.map(formatPath).join(", ");
    warnings.push(`left out ${places} in the inputSchema of "${tool.name}": ${error.message}`);
    return [{ ...tool, inputSchema }];
  }
  const bare = { ...tool, inputSchema: undefined };
  const isHopeless = errorIn(bare) !== undefined;
  const what = isHopeless ? "the tool" : "the inputSchema of";
  warnings.push(`left out ${what} "${tool.name.slice(0, 64)}": ${error.message}`);
  return isHopeless ? [] : [bare];
}

function firstErrorIn(text: string): Problem | undefined {
  return readBundleWithoutWarnings(text).problems[0];
}

/** Hidden characters are spelled out, so that the author sees all that a model would read. */
function toYaml(document: Document): string {
  visit(document, {
    Scalar(_key, node) {
      if (typeof node.value !== "string") return;
      // A bare `<<` is YAML's merge key, and a block cannot hold every kind of blank edge.
      const isPlain = !/^<<$|^\s|\s$/.test(node.value) && harmlessLines(node.value) === node.value;
      if (!isPlain) node.type = Scalar.QUOTE_DOUBLE;
    },
  });
  return harmlessLines(
    document.toString({ lineWidth: 0, blockQuote: "literal", doubleQuotedAsJSON: true }),
  );
}

function harmlessLines(text: string): string {
  return text.split("\n").map(harmless).join("\n");
}
