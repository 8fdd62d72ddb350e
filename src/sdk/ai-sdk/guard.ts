import type { InferToolInput, Tool, ToolExecutionOptions, ToolSet } from "ai";
import { resultOf } from "../execution/output.ts";
import { type AdapterOptions, type Post, postsFor } from "../guard/adapter.ts";
import type { Facts } from "../guard/facts.ts";
import { allowingEdits } from "./edited.ts";

export type GuardOptions<Tools extends ToolSet = ToolSet> = AdapterOptions<{
  [Name in keyof Tools]?: Facts<InferToolInput<Tools[Name]>>;
}>;

type Execute = (input: unknown, options: ToolExecutionOptions<unknown>) => unknown;

/**
 * The tools that this person's agent may see, each of which asks the gateway before it executes.
 * The type still names every tool, so that results and UI parts keep theirs.
 */
export async function guard<Tools extends ToolSet>(
  tools: Tools,
  options: NoInfer<GuardOptions<Tools>>,
): Promise<Tools> {
  const names = Object.keys(tools);
  const unguarded = names.filter((name) => !tools[name]?.execute);
  const posts = await postsFor(names, unguarded, options);
  // Hidden tools are dropped: `activeTools` would leave them callable through forged history.
  const guarded = Object.entries(tools).flatMap(([name, tool]) => {
    const post = posts.get(name);
    return post ? [[name, guardTool(post, tool as Tool)]] : [];
  });
  return Object.fromEntries(guarded);
}

function guardTool(post: Post, tool: Tool): object {
  const execute = (tool.execute as Execute | undefined)?.bind(tool);
  return execute ? { ...tool, ...allowingEdits(tool), execute: guardExecute(post, execute) } : tool;
}

/** A denial is thrown. The SDK gives the model `error.toString()` as an error result, and goes on. */
function guardExecute({ run, tool, facts }: Post, execute: Execute): Execute {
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
