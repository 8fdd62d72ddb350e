import {
  type AgentInputItem,
  type FunctionTool,
  invokeFunctionTool,
  RunContext,
  type Tool,
} from "@openai/agents-core";
import {
  hasDynamicFunctionToolApprovalPolicy,
  prepareFunctionToolInput,
  setFunctionToolPreparedInput,
} from "@openai/agents-core/utils/internal";
import { asText } from "../../core/protocol/json.ts";
import { copyWith, GUARDED_MARK, redactable, showEdit, unguardable } from "../guard/adapter.ts";
import { executeOnRelease, type Facts } from "../guard/execute.ts";
import { LINK } from "../guard/gateway.ts";
import {
  type AdapterOptions,
  discoverTargets,
  forEachApproved,
  type GuardTarget,
  revive,
} from "../guard/targets.ts";
import {
  CallDeniedError,
  EditedCallError,
  isEdited,
  lastOf,
  OutputWithheldError,
  resultOfDenial,
} from "../guard/tool-io.ts";

export * from "../guard/index.ts";

/** Which run the tools belong to, and each tool's `facts` function. Annotate that function's input. */
export type GuardOptions = AdapterOptions<Record<string, Facts<never>>>;

type Invoke = FunctionTool["invoke"];

/**
 * Returns the tools that the policy shows to this user. Each asks the gateway before it executes.
 * Set `toolNotFoundBehavior: "return_error_to_model"`, or a call to a hidden tool ends the run.
 * @example
 * ```ts
 * import type { Tool } from "@openai/agents-core";
 * import { guard, type Run } from "countersign/openai-agents";
 *
 * const toolsFor = (run: Run, all: Tool[]) => guard(all, { run });
 * ```
 */
export async function guard<Each extends Tool<never>>(
  tools: readonly Each[],
  options: GuardOptions,
): Promise<Each[]> {
  const targets = await discoverTargets(
    tools.map((tool) => tool.name),
    tools.filter(isHosted).map((tool) => tool.name),
    options,
  );
  return tools.flatMap((tool) => {
    const target = targets.get(tool.name);
    if (!target) return [];
    if (tool.type === "function") return [copyWith(tool, guarded(target, tool as FunctionTool))];
    if (isHosted(tool)) return [tool];
    throw unguardable(tool.name, `a ${tool.type} tool runs here, but not through a function`);
  });
}

/**
 * Executes the approved calls that a resumed run was opened for. Returns each call and its result as
 * items: add them to the history, and the model carries on. `context` is the `RunContext`'s own. No
 * runner is involved, so the tool's guardrails and the agent's hooks do not run.
 * @example
 * ```ts
 * import type { Tool } from "@openai/agents-core";
 * import { resume, runApproved } from "countersign/openai-agents";
 *
 * async function onGranted(tools: Tool[], resumeId: string) {
 *   await using run = await resume({ agent: "payouts", resumeId });
 *   return await runApproved(tools, { run });
 * }
 * ```
 */
export function runApproved(
  tools: readonly Tool<never>[],
  options: GuardOptions & { context?: unknown },
): Promise<AgentInputItem[]> {
  const functions = tools.filter((tool) => tool.type === "function") as FunctionTool[];
  const byName = new Map(functions.map((tool) => [tool.name, tool]));
  return forEachApproved(byName, options, async (tool, target, { toolCallId: callId, input }) => {
    const { name } = tool;
    const text = JSON.stringify(input);
    const parsed = prepareFunctionToolInput(tool, text)?.result;
    const value = await revive(input, () => (parsed?.success ? parsed.value : input));
    const toolCall = { type: "function_call", callId, name, arguments: text } as const;
    const result = await invokeFunctionTool({
      tool: copyWith(tool, { invoke: guardInvoke(target, tool, { value }) }),
      runContext: new RunContext(options.context),
      input: text,
      details: { toolCall },
    });
    const shown = asText(result);
    const output = { type: "text", text: shown } as const;
    return [toolCall, { type: "function_call_result", callId, name, status: "completed", output }];
  });
}

function isHosted(tool: Tool<never>): boolean {
  return tool.type === "hosted_tool" || (tool.type === "shell" && !tool.shell);
}

function guarded(target: GuardTarget, tool: FunctionTool): Partial<FunctionTool> {
  const invoke = guardInvoke(target, tool);
  if (!hasDynamicFunctionToolApprovalPolicy(tool)) return { ...GUARDED_MARK, invoke };
  return {
    ...GUARDED_MARK,
    invoke,
    // The runner finds a tool's parser by its `invoke`, so it now passes the model's raw arguments.
    async needsApproval(context, raw, callId) {
      const parsed = prepareFunctionToolInput(tool, JSON.stringify(raw))?.result;
      return tool.needsApproval(context, (parsed?.success ? parsed.value : raw) as never, callId);
    },
  };
}

/** `approved` is an input that has been parsed before, and runs in place of the text. */
function guardInvoke(
  { run, tool: name, facts }: GuardTarget,
  tool: FunctionTool,
  approved?: { value: unknown },
): Invoke {
  return async (context, text, details = {}) => {
    // Another copy's parsers cannot be called, so its tools would run on unchecked input.
    if (!(context instanceof RunContext)) {
      throw unguardable(name, "two copies of @openai/agents-core are loaded");
    }
    const prepared = prepareFunctionToolInput(tool, text);
    if (prepared && !prepared.result.success && !approved) {
      // The tool turns this failure into its own error result, and executes nothing.
      setFunctionToolPreparedInput(details, prepared);
      return tool.invoke(context, text, details);
    }

    const parsed = prepared?.result.success ? prepared.result : undefined;
    const { value: input } = approved ?? parsed ?? { value: JSON.parse(text) };
    const toolCallId = details.toolCall?.callId ?? crypto.randomUUID();
    const call = { tool: name, toolCallId, input, facts, signal: details.signal };
    const values = executeOnRelease(run[LINK], call, async function* (value, { callId, redacts }) {
      // The SDK finds the parsed value by this very object, so it is not copied.
      Object.assign(details, { callId });
      // Handing over the parsed value keeps defaults and transforms from being applied twice.
      const result = { success: true, value } as const;
      if (prepared) setFunctionToolPreparedInput(details, { ...prepared, result });
      const output = await tool.invoke(context, prepared ? text : JSON.stringify(value), details);
      yield redacts ? redactable(output) : output;
    });
    try {
      const result = await lastOf(values);
      return isEdited(result) && !tool.outputSchema ? showEdit(result) : result;
    } catch (error) {
      return resultFor(error);
    }
  };
}

/** A throw from `invoke` ends the run, so only a failure of the tool's own is thrown on. */
function resultFor(error: unknown): unknown {
  if (error instanceof CallDeniedError) return resultOfDenial(error);
  const cause = error instanceof EditedCallError ? error.cause : error;
  if (cause instanceof OutputWithheldError && !cause.toolFailed) return String(error);
  throw cause;
}
