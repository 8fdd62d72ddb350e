import { CountersignError } from "../../core/protocol/errors.ts";
import type { Facts } from "./facts.ts";
import { type RelayedOptions, relayed } from "./relayed.ts";
import type { Run } from "./run.ts";

/** Which run the tools belong to, and a `facts` function for each tool that has facts. */
export type AdapterOptions<FactsByTool> = (RelayedOptions | { run: Run }) & {
  facts?: FactsByTool | undefined;
};

/** What a framework's adapter needs in order to guard one tool. */
export interface Post {
  run: Run;
  tool: string;
  facts: Facts<unknown> | undefined;
}

/** Gives a post for each tool that the policy shows. The `unguarded` ones run elsewhere. */
export async function postsFor(
  tools: string[],
  unguarded: string[],
  options: AdapterOptions<object>,
): Promise<Map<string, Post>> {
  const facts = new Map<string, Facts<unknown>>(Object.entries(options.facts ?? {}));
  const stray = [...facts.keys()].find((name) => !tools.includes(name));
  if (stray !== undefined) {
    throw new CountersignError(
      "invalid_input",
      `the option "facts" names "${stray}", which is not one of the tools`,
    );
  }
  const run = "run" in options ? options.run : relayed(options);
  const visible = await run.discover([...new Set(tools)], { unguarded });
  return new Map(visible.map((tool) => [tool, { run, tool, facts: facts.get(tool) }]));
}

/** Passing such a tool through would let it run whatever the policy says. */
export function unguardable(tool: string, why: string): CountersignError {
  return new CountersignError("capability_unavailable", `"${tool}" cannot be guarded: ${why}`);
}

/** A copy that keeps the class, and the symbols under which frameworks mark their tools. */
export function copyWith<Tool extends object>(tool: Tool, changes: object): Tool {
  return Object.create(Object.getPrototypeOf(tool), {
    ...Object.getOwnPropertyDescriptors(tool),
    ...Object.getOwnPropertyDescriptors(changes),
  });
}
