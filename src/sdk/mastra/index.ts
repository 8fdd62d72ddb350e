import type { Json } from "../../core/protocol/json.ts";
import { unguardable } from "../guard/adapter.ts";
import type { Facts } from "../guard/execute.ts";
import { type AdapterOptions, discoverTargets, forEachApproved } from "../guard/targets.ts";
import { outputToJson } from "../guard/tool-io.ts";
import { assertSurvivesSchema, guardMastraTool, type MastraTool } from "./guard-tool.ts";

export * from "../guard/index.ts";

/** Which run the tools belong to, and each tool's `facts` function. Annotate that function's input. */
export type GuardOptions = AdapterOptions<Record<string, Facts<never>>>;

/**
 * Returns the tools that the policy shows to this user. Each asks the gateway before it executes.
 * A tool's name is its key, which is also what the model sees.
 * @example
 * ```ts
 * import { guard, type Run } from "countersign/mastra";
 *
 * // Pass the result to an `Agent` as `tools`.
 * const toolsFor = (run: Run, all: Record<string, object>) => guard(all, { run });
 * ```
 */
export async function guard<Tools extends Record<string, object>>(
  tools: Tools,
  options: GuardOptions,
): Promise<Tools> {
  const entries: [string, MastraTool][] = Object.entries(tools);
  const unguarded = entries.flatMap(([name, tool]) => (tool.execute ? [] : name));
  const targets = await discoverTargets(Object.keys(tools), unguarded, options);
  const guarded = entries.flatMap(([name, tool]) => {
    const target = targets.get(name);
    return target ? [[name, guardMastraTool(target, tool)]] : [];
  });
  return Object.fromEntries(guarded);
}

interface CallPart {
  toolCallId: string;
  toolName: string;
}

type Output = { type: "json"; value: Json } | { type: "error-text"; value: string };

/** A call or its result, in the form that an agent's `generate` takes. */
export type ApprovedMessage =
  | { role: "assistant"; content: (CallPart & { type: "tool-call"; input: Json })[] }
  | { role: "tool"; content: (CallPart & { type: "tool-result"; output: Output })[] };

/**
 * Executes the approved calls that a resumed run was opened for. Returns each call and its result as
 * messages: add them to the history, and the model carries on. `context` is added to the tool's own.
 * @example
 * ```ts
 * import { resume, runApproved } from "countersign/mastra";
 *
 * async function onGranted(tools: Record<string, object>, resumeId: string) {
 *   await using run = await resume({ agent: "payouts", resumeId });
 *   return await runApproved(tools, { run });
 * }
 * ```
 */
export function runApproved(
  tools: Record<string, object>,
  options: GuardOptions & { context?: object },
): Promise<ApprovedMessage[]> {
  const byName = new Map<string, MastraTool>(Object.entries(tools));
  return forEachApproved(byName, options, async (tool, target, { toolCallId, input }) => {
    const { execute, toModelOutput } = guardMastraTool(target, tool);
    if (!execute) throw unguardable(target.tool, "it has no `execute`");
    await assertSurvivesSchema(target.tool, tool, input);
    let output: Output;
    try {
      const result = await execute(input, { ...options.context, agent: { toolCallId } });
      const shown = (await toModelOutput?.(result)) as Output | undefined;
      output = shown ?? { type: "json", value: JSON.parse(outputToJson(result)) };
    } catch (error) {
      output = { type: "error-text", value: String(error) };
    }
    const part = { toolCallId, toolName: target.tool };
    return [
      { role: "assistant", content: [{ type: "tool-call", ...part, input }] },
      { role: "tool", content: [{ type: "tool-result", ...part, output }] },
    ] satisfies ApprovedMessage[];
  });
}
