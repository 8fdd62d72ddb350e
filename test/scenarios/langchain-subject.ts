import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { tool } from "@langchain/core/tools";
import { guard, resume, runApproved } from "countersign/langchain";
import { vi } from "vitest";
import { executor, guardOptions, orderSchema } from "./in-process.ts";
import { type Call, type Subject, TOOLS } from "./subject.ts";

vi.stubEnv("LANGSMITH_TRACING", "false");

function calling(calls: Call[]) {
  const tool_calls = calls.map(({ id, tool: name, input: args }) => ({ id, name, args }));
  return new AIMessage({ content: "", tool_calls });
}

/** `build` makes an agent of a model and its tools. */
export function langChainSubject(
  name: string,
  build,
  inapplicable?: Subject["inapplicable"],
): Subject {
  const toolsFor = (turn) =>
    TOOLS.map((name) => tool(executor(turn, name), { name, schema: orderSchema }));

  async function takeTurn(turn, options, history) {
    const model = fakeModel();
    for (const calls of turn.steps) model.respond(calling(calls));
    model.respond(new AIMessage("Done."));
    const bindTools = vi.spyOn(model, "bindTools");

    const agent = build(model, await guard(toolsFor(turn), options));
    await agent.invoke({ messages: [new HumanMessage("go"), ...history] }, { signal: turn.signal });

    const results = model.calls.at(-1).messages.filter(ToolMessage.isInstance);
    return {
      offered: bindTools.mock.lastCall[0].map(({ name }) => name),
      told: results.map(({ tool_call_id: id, text, status }) => ({
        id,
        text,
        isError: status === "error",
      })),
    };
  }

  return {
    name,
    inapplicable,
    run: async (turn) =>
      takeTurn(turn, await guardOptions(turn), turn.forged ? [calling([turn.forged])] : []),
    async resume(turn) {
      await using run = await resume(turn);
      return await takeTurn(turn, { run }, await runApproved(toolsFor(turn), { run }));
    },
  };
}
