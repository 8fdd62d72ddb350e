import { AIMessage, type BaseMessage, ToolMessage } from "@langchain/core/messages";
import { Runnable, type RunnableConfig } from "@langchain/core/runnables";
import { DynamicStructuredTool, isRunnableToolLike, StructuredTool } from "@langchain/core/tools";
import {
  type InferInteropZodOutput,
  type InteropZodType,
  interopParseAsync,
  isInteropZodSchema,
} from "@langchain/core/utils/types";
import { isJsonObject } from "../../core/protocol/json.ts";
import { copyWith, GUARDED_MARK, unguardable } from "../guard/adapter.ts";
import type { Facts } from "../guard/execute.ts";
import { type AdapterOptions, discoverTargets, forEachApproved, revive } from "../guard/targets.ts";
import { guardCall } from "./call.ts";

export * from "../guard/index.ts";

type NameOf<Tool> = Tool extends { name: infer Name extends string } ? Name : never;
type InputOf<Tool> = Tool extends { schema: infer Schema extends InteropZodType }
  ? InferInteropZodOutput<Schema>
  : never;

/** Which run the tools belong to, and each tool's `facts` function. */
export type GuardOptions<Tool> = AdapterOptions<{
  [Each in Tool as NameOf<Each>]?: Facts<InputOf<Each>>;
}>;

/**
 * Returns the tools that the policy shows to this user. Each asks the gateway before it executes.
 * They work with `createAgent`, a `ToolNode` and `bindTools`.
 * @example
 * ```ts
 * import type { StructuredTool } from "@langchain/core/tools";
 * import { guard, type Run } from "countersign/langchain";
 *
 * const toolsFor = (run: Run, all: StructuredTool[]) => guard(all, { run });
 * ```
 */
export async function guard<Tool extends object>(
  tools: readonly Tool[],
  options: NoInfer<GuardOptions<Tool>>,
): Promise<Tool[]> {
  const unguarded = tools.filter((tool) => !runsHere(tool));
  const targets = await discoverTargets(tools.map(nameOf), unguarded.map(nameOf), options);
  return tools.flatMap((tool) => {
    const target = targets.get(nameOf(tool));
    if (!target) return [];
    if (!runsHere(tool)) return [tool];
    const structured = toStructured(tool);
    // `_call` comes after the schema's defaults and transforms, where a middleware comes before.
    return [
      copyWith(structured, { ...GUARDED_MARK, _call: guardCall(target, structured) }) as Tool,
    ];
  });
}

/**
 * Executes the approved calls that a resumed run was opened for. Returns each call and its result as
 * messages: add them to the history, and the model carries on. `config` is passed to the tool.
 * @example
 * ```ts
 * import type { StructuredTool } from "@langchain/core/tools";
 * import { resume, runApproved } from "countersign/langchain";
 *
 * async function onGranted(tools: StructuredTool[], resumeId: string) {
 *   await using run = await resume({ agent: "payouts", resumeId });
 *   return await runApproved(tools, { run });
 * }
 * ```
 */
export function runApproved<Tool extends object>(
  tools: readonly Tool[],
  options: NoInfer<GuardOptions<Tool>> & { config?: RunnableConfig },
): Promise<BaseMessage[]> {
  const byName = new Map(tools.map((tool) => [nameOf(tool), tool]));
  return forEachApproved(byName, options, async (tool, target, { toolCallId: id, input }) => {
    const structured = toStructured(tool);
    const { name, schema } = structured;
    const value = await revive(input, (json) =>
      isInteropZodSchema(schema) ? interopParseAsync(schema, json) : json,
    );
    const guarded = guardCall(target, structured);
    const _call: typeof guarded = (_unparsed, ...rest) => guarded(value, ...rest);
    const call = {
      type: "tool_call",
      id,
      name,
      args: isJsonObject(input) ? input : { input },
    } as const;
    const result = await copyWith(structured, { schema: {}, _call })
      .invoke(call, options.config)
      .catch(
        (error) =>
          new ToolMessage({ name, tool_call_id: id, content: String(error), status: "error" }),
      );
    return [new AIMessage({ content: "", tool_calls: [call] }), ...messagesIn(result)];
  });
}

/** A LangGraph `Command` has the call's message among its updates. */
function messagesIn(result: { update?: { messages?: BaseMessage[] } }): BaseMessage[] {
  return ToolMessage.isInstance(result) ? [result] : (result.update?.messages ?? []);
}

/** A provider's tool is a plain object, which may have nothing but a `type`. */
function nameOf(tool: { name?: string; function?: { name?: string }; type?: string }): string {
  const name = tool.name ?? tool.function?.name ?? tool.type;
  if (name === undefined) throw unguardable(Object.keys(tool).join(), "it has no name or type");
  return name;
}

function runsHere(tool: { invoke?: unknown; metadata?: { headlessTool?: unknown } }): boolean {
  return typeof tool.invoke === "function" && tool.metadata?.headlessTool !== true;
}

function toStructured(tool: object): StructuredTool {
  if (tool instanceof StructuredTool && tool.invoke === StructuredTool.prototype.invoke)
    return tool;
  if (tool instanceof Runnable && isRunnableToolLike(tool)) {
    const { name, description = name, schema } = tool;
    return new DynamicStructuredTool({
      ...{ name, description, schema },
      async func(input, _, config) {
        // The runnable would take its `args` for the input, which is not what was released.
        if (isJsonObject(input) && input.type === "tool_call") {
          throw unguardable(name, "this input has the shape of a tool call");
        }
        return tool.invoke(input, config);
      },
    });
  }
  throw unguardable(
    nameOf(tool),
    "it has an `invoke` of its own, or comes from a second copy of @langchain/core; wrap it in tool()",
  );
}
