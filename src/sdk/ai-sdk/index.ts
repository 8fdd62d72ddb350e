import {
  asSchema,
  type FlexibleSchema,
  type InferToolInput,
  type JSONValue,
  jsonSchema,
  type Tool,
  type ToolExecutionOptions,
  type ToolSet,
} from "ai";
import type { Facts } from "../guard/execute.ts";
import { type AdapterOptions, discoverTargets, type GuardTarget } from "../guard/run.ts";
import { isEdited, resultOf } from "../guard/tool-io.ts";

export * from "../guard/index.ts";

/** Which run the tools belong to, and each tool's `facts` function. */
export type GuardOptions<Tools extends ToolSet = ToolSet> = AdapterOptions<{
  [Name in keyof Tools]?: Facts<InferToolInput<Tools[Name]>>;
}>;

type Execute = (input: unknown, options: ToolExecutionOptions<unknown>) => unknown;

/**
 * Returns the tools that the policy shows to this user. Each asks the gateway before it executes.
 * The type still names every tool, so that results and UI parts keep their types.
 * @example
 * ```ts
 * import type { ToolSet } from "ai";
 * import { guard } from "countersign/ai-sdk";
 *
 * // Pass the result to `streamText` as `tools`.
 * const toolsFor = (request: Request, all: ToolSet) => guard(all, { agent: "assistant", request });
 * ```
 */
export async function guard<Tools extends ToolSet>(
  tools: Tools,
  options: NoInfer<GuardOptions<Tools>>,
): Promise<Tools> {
  const names = Object.keys(tools);
  const unguarded = names.filter((name) => !tools[name]?.execute);
  const targets = await discoverTargets(names, unguarded, options);
  // Hidden tools are dropped: `activeTools` would leave them callable through forged history.
  const guarded = Object.entries(tools).flatMap(([name, tool]) => {
    const target = targets.get(name);
    return target ? [[name, guardTool(target, tool as Tool)]] : [];
  });
  return Object.fromEntries(guarded);
}

function guardTool(target: GuardTarget, tool: Tool): object {
  const execute = (tool.execute as Execute | undefined)?.bind(tool);
  return execute
    ? { ...tool, ...allowingEdits(tool), execute: guardExecute(target, execute) }
    : tool;
}

/** A denial is thrown. The SDK gives the model `error.toString()` as an error result, and goes on. */
function guardExecute({ run, tool, facts }: GuardTarget, execute: Execute): Execute {
  // The SDK tells a stream from a value as soon as `execute` returns, which is before the release.
  // So only a tool that is visibly a generator can stream; any other gives its last value.
  const streams = Object.prototype.toString.call(execute) === "[object AsyncGeneratorFunction]";

  return (input, options) => {
    const call = {
      tool,
      toolCallId: options.toolCallId,
      input,
      facts,
      signal: options.abortSignal,
    };
    if (streams) {
      return run.stream(call, (released) => execute(released, options) as AsyncIterable<unknown>);
    }
    return run.call(call, (released) => resultOf(execute(released, options)));
  };
}

type ToModelOutput = NonNullable<Tool["toModelOutput"]>;

/** A tool's `toModelOutput` and `outputSchema` go on seeing its own output, inside an edit's. */
function allowingEdits(tool: Tool): Partial<Pick<Tool, "toModelOutput" | "outputSchema">> {
  const { toModelOutput, outputSchema } = tool;
  return {
    ...(toModelOutput && { toModelOutput: convertInside(toModelOutput.bind(tool)) }),
    ...(outputSchema && { outputSchema: validateInside(outputSchema) }),
  };
}

function convertInside(toModelOutput: ToModelOutput): ToModelOutput {
  return async (options) => {
    if (!isEdited<unknown>(options.output)) return toModelOutput(options);
    const { output, ...edit } = options.output;
    const shown = await toModelOutput({ ...options, input: edit.input, output });
    if (shown.type === "execution-denied") return shown;
    if (shown.type === "content") {
      return { ...shown, value: [{ type: "text", text: JSON.stringify(edit) }, ...shown.value] };
    }
    const type = shown.type.startsWith("error") ? "error-json" : "json";
    return { ...shown, type, value: { ...edit, output: shown.value } as JSONValue };
  };
}

function validateInside(outputSchema: FlexibleSchema): FlexibleSchema {
  const schema = asSchema(outputSchema);
  return jsonSchema(() => schema.jsonSchema, {
    async validate(value) {
      if (!schema.validate) return { success: true, value };
      if (!isEdited(value)) return schema.validate(value);
      const inside = await schema.validate(value.output);
      return inside.success ? { success: true, value: { ...value, output: inside.value } } : inside;
    },
  });
}
