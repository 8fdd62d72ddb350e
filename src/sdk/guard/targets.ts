/** What the frameworks' adapters share: finding the run, and the tools and calls to act on. */
import { CountersignError, misconfigured, unavailable } from "../../core/protocol/errors.ts";
import type { Json } from "../../core/protocol/json.ts";
import type { ApprovedCall } from "../../core/protocol/runs.ts";
import { isGuarded } from "./adapter.ts";
import type { Facts } from "./execute.ts";
import { LINK, type RunLink } from "./gateway.ts";
import { discover, type RelayedOptions, type Run, relayed } from "./run.ts";
import { inputToRun } from "./tool-io.ts";

interface GivenRun {
  /** A run from `attach`, `resume`, `relayed` or `child`, in place of `agent` and `request`. */
  run: Run;
}

export type AdapterOptions<FactsByTool> = (RelayedOptions | GivenRun) & {
  /** By tool: looks up what conditions and the approver should know about a call. */
  facts?: FactsByTool | undefined;
};

/** What a framework's adapter needs in order to guard one tool. */
export interface GuardTarget {
  run: Run;
  tool: string;
  facts: Facts<unknown> | undefined;
  /** The inputs of this tool's approved calls that the run was opened for. */
  approved: Json[];
}

/** Gives a target for each tool that the policy shows. The `unguarded` ones run elsewhere. */
export async function discoverTargets(
  tools: string[],
  unguarded: string[],
  options: AdapterOptions<object>,
): Promise<Map<string, GuardTarget>> {
  const { run, facts } = readOptions(tools, options);
  const { listed, resume } = await discover(run[LINK], [...new Set(tools)], { unguarded });
  return new Map(
    listed.map((tool) => {
      const approved = resume.filter((call) => call.tool === tool).map(({ input }) => input);
      return [tool, { run, tool, facts: facts.get(tool), approved }];
    }),
  );
}

/** Executes each approved call that the run was opened for, in turn, and joins their messages. */
export async function forEachApproved<Tool extends object, Message>(
  tools: Map<string, Tool>,
  options: AdapterOptions<object>,
  execute: (tool: Tool, target: GuardTarget, call: ApprovedCall) => Promise<Message[]>,
): Promise<Message[]> {
  const { run, facts } = readOptions([...tools.keys()], options);
  const link = run[LINK];
  const calls = link.approved ? [link.approved] : (await discover(link, [])).resume;
  // The outer guard would claim the call, and the inner one would then be refused.
  const guarded = calls.find(({ tool }) => isGuarded(tools.get(tool) ?? {}));
  if (guarded) {
    throw misconfigured(
      `"${guarded.tool}" is already guarded; pass runApproved the tools that you pass to guard(), not those that it returns`,
    );
  }
  const messages: Message[] = [];
  for (const call of calls) {
    const tool = tools.get(call.tool);
    if (!tool)
      throw misconfigured(`a call of "${call.tool}" was approved, but it is not among the tools`);
    const target = { run, tool: call.tool, facts: facts.get(call.tool), approved: [] };
    // The history has the first id with the pending result, and a provider refuses an id twice.
    const toolCallId = `call_${crypto.randomUUID().replaceAll("-", "")}`;
    messages.push(...(await execute(tool, target, { ...call, toolCallId })));
  }
  if (link.approved && !link.hasClaimed) await requireSettled(link, link.approved);
  return messages;
}

/** The gateway retries a relayed backend. An attached one must learn that it has to try again. */
async function requireSettled(link: RunLink, { tool }: ApprovedCall): Promise<void> {
  if ((await discover(link, [])).resume.length === 0) return;
  throw unavailable(
    `the call of "${tool}" has not run, and is still approved; its facts could not be looked up or the gateway could not decide it, so resume it again`,
  );
}

/**
 * An approved input has been through its schema already. Parsing it again brings back its Dates and
 * classes, so that value runs, unless a transform has changed it a second time.
 */
export async function revive(
  approved: Json,
  parse: (input: Json) => unknown | PromiseLike<unknown>,
): Promise<unknown> {
  try {
    return inputToRun(await parse(structuredClone(approved)), approved);
  } catch {
    return approved;
  }
}

function readOptions(
  tools: string[],
  options: AdapterOptions<object>,
): { run: Run; facts: Map<string, Facts<unknown>> } {
  const facts = new Map<string, Facts<unknown>>(Object.entries(options.facts ?? {}));
  const stray = [...facts.keys()].find((name) => !tools.includes(name));
  if (stray !== undefined) {
    throw new CountersignError(
      "invalid_input",
      `the option "facts" names "${stray}", which is not one of the tools`,
    );
  }
  return { run: "run" in options ? options.run : relayed(options), facts };
}
