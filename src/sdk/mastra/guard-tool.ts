/** Guarding one Mastra tool. Its shape is spelled out, so that nothing here loads Mastra. */
import { isJsonObject, isSameJson } from "../../core/protocol/json.ts";
import { copyWith, GUARDED_MARK, unguardable } from "../guard/adapter.ts";
import type { GuardTarget } from "../guard/targets.ts";
import { isEdited, jsonFormOf, resultOf } from "../guard/tool-io.ts";

interface ToolContext {
  agent?: { toolCallId?: string };
  /** Where Mastra gives it to an AI SDK tool. */
  toolCallId?: string;
  abortSignal?: AbortSignal;
}

interface Parsed {
  value?: unknown;
  issues?: readonly { message: string }[];
}

interface StandardSchema {
  validate(value: unknown): Parsed | Promise<Parsed>;
}

export interface MastraTool {
  inputSchema?: { "~standard"?: StandardSchema };
  outputSchema?: { "~standard"?: StandardSchema };
  execute?(input: unknown, context?: ToolContext): unknown;
  toModelOutput?(output: unknown): unknown;
}

export function isMastraTool(tool: object): boolean {
  return Symbol.for("mastra.core.tool.Tool") in tool;
}

export function guardMastraTool(
  { run, tool: name, facts }: GuardTarget,
  tool: MastraTool,
): MastraTool {
  const execute = tool.execute?.bind(tool);
  if (!execute) return tool;
  const toModelOutput = tool.toModelOutput?.bind(tool);
  // Mastra checks an AI SDK tool's result after the guard, where an edit or a redaction would fail it.
  const outputSchema = isMastraTool(tool) ? undefined : tool.outputSchema?.["~standard"];
  return copyWith(tool, {
    ...GUARDED_MARK,
    ...(outputSchema && { outputSchema: undefined }),
    async execute(input: unknown, context: ToolContext = {}): Promise<unknown> {
      const toolCallId = context.agent?.toolCallId ?? context.toolCallId;
      // Only an agent parses the input first. Otherwise the tool would, after it had been approved.
      if (!toolCallId) throw unguardable(name, "no agent is calling it; use `run.call` instead");
      // The AI SDK is calling it, and Mastra does not know that the input is parsed.
      const parsesAgain = isMastraTool(tool) && !context.agent;
      if (parsesAgain) await assertSurvivesSchema(name, tool, input);
      const call = { tool: name, toolCallId, input, facts, signal: context.abortSignal };
      return run.call(call, async (value, info) => {
        if (parsesAgain && value !== input) await assertSurvivesSchema(name, tool, value);
        // Mastra knows by this very object that the input is parsed, so it is not copied.
        const output = await resultOf(execute(value, Object.assign(context, info)));
        return outputSchema ? parseOutput(outputSchema, output) : throwIfInvalid(output);
      });
    },
    ...(toModelOutput && {
      async toModelOutput(result: unknown): Promise<unknown> {
        if (!isEdited<unknown>(result)) return toModelOutput(result);
        return { type: "json", value: { ...result, output: await toModelOutput(result.output) } };
      },
    }),
  });
}

/** Outside its own agent, a Mastra tool always parses its input, and this one has been parsed before. */
export async function assertSurvivesSchema(
  name: string,
  { inputSchema }: MastraTool,
  input: unknown,
): Promise<void> {
  const schema = inputSchema?.["~standard"];
  if (!schema) return;
  const { value } = await schema.validate(structuredClone(input));
  if (value !== undefined && isSameJson(jsonFormOf(value), jsonFormOf(input))) return;
  throw unguardable(name, "its schema would change the approved input a second time");
}

async function parseOutput(schema: StandardSchema, output: unknown): Promise<unknown> {
  const { value, issues } = await schema.validate(output);
  if (!issues) return value;
  const problems = issues.map(({ message }) => message).join("; ");
  throw new Error(`the tool ran, but its output does not fit its outputSchema: ${problems}`);
}

/** Mastra returns a schema's failure as a result, with the value quoted where no redaction finds it. */
function throwIfInvalid(result: unknown): unknown {
  if (isJsonObject(result) && result.error === true && "validationErrors" in result) {
    const [problems] = String(result.message).split("\n\n");
    throw new Error(problems);
  }
  return result;
}
