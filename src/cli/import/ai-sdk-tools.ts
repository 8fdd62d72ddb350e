import type { Tool } from "ai";
import { isJsonObject, type JsonObject } from "../../core/protocol/json.ts";
import type { FoundTool, Source } from "./source.ts";

type Tools = Record<string, Tool>;

interface StandardSchema {
  "~standard"?: { jsonSchema?: { output(options: object): unknown } };
}

/** The export that is named, or else the only set of tools, or else tools exported one by one. */
export function findToolSet(
  exports: Record<string, unknown>,
  name: string | undefined,
): { tools: Tools } | { failure: string } {
  const names = Object.keys(exports);
  const sets = (name ? [name] : names).flatMap((key) => {
    const value = exports[key];
    return isToolSet(value) ? [{ key, tools: value }] : [];
  });
  const distinct = new Set(sets.map(({ tools }) => tools));
  if (distinct.size > 1) {
    const keys = sets.map(({ key }) => key).join(", ");
    return { failure: `exports several sets of tools (${keys}); choose one with --export` };
  }
  if (sets[0]) return sets[0];

  const loose = Object.entries(exports).filter(
    ([key, value]) => key !== "default" && (name ?? key) === key && isTool(value),
  );
  if (loose.length > 0) return { tools: Object.fromEntries(loose) as Tools };
  const wanted = name ? `no AI SDK tools as "${name}"` : "no AI SDK tools";
  return {
    failure: `exports ${wanted}; it has ${names.join(", ") || "no exports"}. Export the object that streamText gets as \`tools\``,
  };
}

export async function readToolSet(set: Tools): Promise<Source> {
  const warnings: string[] = [];
  const tools: FoundTool[] = [];
  for (const [name, tool] of Object.entries(set)) {
    // It can also be a function of the call's context.
    const description = typeof tool.description === "string" ? tool.description : undefined;
    const runsAt = placeOf(tool);
    if (runsAt) {
      tools.push({ name, description, runsAt });
      continue;
    }
    const inputSchema = await schemaOf(tool).catch((error: Error) => {
      warnings.push(`left out the inputSchema of "${name}": ${error.message}`);
      return undefined;
    });
    tools.push({ name, description, inputSchema });
  }
  return { tools, secrets: [], warnings };
}

function isTool(value: unknown): value is Tool {
  return isJsonObject(value) && ("inputSchema" in value || value.type === "provider");
}

function isToolSet(value: unknown): value is Tools {
  if (!isJsonObject(value)) return false;
  const members = Object.values(value);
  return members.some(isTool) && members.every((member) => isJsonObject(member));
}

/** The guard wraps `execute`, also that of a tool which a provider only defines. */
function placeOf(tool: Tool): FoundTool["runsAt"] {
  if (tool.type === "provider" && tool.isProviderExecuted) return "provider";
  return tool.execute ? undefined : "client";
}

/**
 * The guard submits what `execute` is about to get, so this is the schema of the parsed value.
 * The one that the model is shown would refuse every call of a tool that transforms a field.
 */
async function schemaOf({ inputSchema }: Tool): Promise<JsonObject> {
  const converter = (inputSchema as StandardSchema | undefined)?.["~standard"]?.jsonSchema;
  const schema = converter
    ? converter.output({ target: "draft-2020-12", libraryOptions: { unrepresentable: "any" } })
    : await (await import("ai")).asSchema(inputSchema).jsonSchema;
  return JSON.parse(JSON.stringify(schema));
}
