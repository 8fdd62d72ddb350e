import {
  asSchema,
  convertToModelMessages,
  type FlexibleSchema,
  type InferToolInput,
  type JSONValue,
  jsonSchema,
  type ModelMessage,
  type Tool,
  type ToolExecutionOptions,
  type ToolSet,
  type UIMessage,
} from "ai";
import canonicalize from "canonicalize";
import type { Json } from "../../core/protocol/json.ts";
import { GUARDED_MARK, unguardable } from "../guard/adapter.ts";
import type { Facts, ToolCall } from "../guard/execute.ts";
import {
  type AdapterOptions,
  discoverTargets,
  forEachApproved,
  type GuardTarget,
  revive,
} from "../guard/targets.ts";
import { isEdited, jsonFormOf, resultOf } from "../guard/tool-io.ts";
import {
  assertSurvivesSchema,
  guardMastraTool,
  isMastraTool,
  type MastraTool,
} from "../mastra/guard-tool.ts";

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

/**
 * Executes the approved call that `resume` opened a run for. Returns the call and its result as
 * messages: add them to the history, and the model carries on. A relayed route does not need this.
 * `context` is what the tool gets as its own.
 * @example
 * ```ts
 * import type { ToolSet } from "ai";
 * import { resume, runApproved } from "countersign/ai-sdk";
 *
 * async function onGranted(tools: ToolSet, resumeId: string) {
 *   await using run = await resume({ agent: "payouts", resumeId });
 *   return await runApproved(tools, { run });
 * }
 * ```
 */
export function runApproved<Tools extends ToolSet>(
  tools: Tools,
  options: NoInfer<GuardOptions<Tools>> & { context?: unknown },
): Promise<ModelMessage[]> {
  const byName = new Map(Object.entries(tools as Record<string, Tool>));
  return forEachApproved(byName, options, async (tool, target, { toolCallId, input }) => {
    const guarded = guardTool({ ...target, approved: [input] }, tool);
    const execute = guarded.execute as Execute | undefined;
    if (!execute) throw unguardable(target.tool, "it has no `execute`");
    if (isMastraTool(tool)) await assertSurvivesSchema(target.tool, tool as MastraTool, input);
    let result: object;
    try {
      const given = { toolCallId, messages: [], context: options.context };
      result = { state: "output-available", output: await resultOf(execute(input, given)) };
    } catch (error) {
      result = { state: "output-error", errorText: String(error) };
    }
    const parts = [{ type: `tool-${target.tool}`, toolCallId, input, ...result }];
    const message = { role: "assistant", parts } as UIMessage;
    return convertToModelMessages([message], { tools: { [target.tool]: guarded } });
  });
}

function guardTool(target: GuardTarget, tool: Tool): Tool {
  if (isMastraTool(tool)) return guardMastraTool(target, tool as MastraTool) as Tool;
  const execute = (tool.execute as Execute | undefined)?.bind(tool);
  if (!execute) return tool;
  const { inputSchema, toInput } = passingApproved(tool.inputSchema, target.approved);
  const guarded = guardExecute(target, execute, toInput);
  return {
    ...tool,
    ...allowingEdits(tool),
    ...GUARDED_MARK,
    inputSchema,
    execute: guarded,
  } as Tool;
}

type ToInput = (given: unknown) => unknown;

/** A denial is thrown. The SDK gives the model `error.toString()` as an error result, and goes on. */
function guardExecute(
  { run, tool, facts }: GuardTarget,
  execute: Execute,
  toInput: ToInput,
): Execute {
  const callOf = async (
    given: unknown,
    options: Parameters<Execute>[1],
  ): Promise<ToolCall<unknown>> => {
    const { toolCallId, abortSignal: signal } = options;
    return { tool, toolCallId, input: await toInput(given), facts, signal };
  };
  // The SDK tells a stream from a value as soon as `execute` returns, which is before the release.
  // So only a tool that is visibly a generator can stream; any other gives its last value.
  if (Object.prototype.toString.call(execute) === "[object AsyncGeneratorFunction]") {
    return async function* (given, options) {
      yield* run.stream(
        await callOf(given, options),
        (input, info) => execute(input, { ...options, ...info }) as AsyncIterable<unknown>,
      );
    };
  }
  return async (given, options) =>
    run.call(await callOf(given, options), (input, info) =>
      resultOf(execute(input, { ...options, ...info })),
    );
}

/** The SDK parses an approved input again, and refuses it if a transform changes it. So it passes once. */
function passingApproved(
  inputSchema: FlexibleSchema,
  approved: Json[],
): { inputSchema: FlexibleSchema; toInput: ToInput } {
  if (approved.length === 0) return { inputSchema, toInput: (given) => given };
  const schema = asSchema(inputSchema);
  const unclaimed = new Map(approved.map((input) => [canonicalize(input), input]));
  async function parse(value: Json): Promise<unknown> {
    const parsed = await schema.validate?.(value);
    return parsed?.success ? parsed.value : value;
  }
  return {
    inputSchema: jsonSchema(() => schema.jsonSchema, {
      validate: (value) =>
        schema.validate && !unclaimed.has(canonicalize(value))
          ? schema.validate(value)
          : { success: true, value },
    }),
    toInput(given) {
      const key = canonicalize(jsonFormOf(given));
      const input = unclaimed.get(key);
      return unclaimed.delete(key) ? revive(input ?? null, parse) : given;
    },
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
