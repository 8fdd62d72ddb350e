import { Agent, RunState, run, setTracingDisabled, tool } from "@openai/agents";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents/testing";
import { guard, resume, runApproved } from "countersign/openai-agents";
import { executor, guardOptions, orderSchema } from "./in-process.ts";
import { type Call, TOOLS } from "./subject.ts";
import { describeScenarios } from "./suite.ts";

setTracingDisabled(true);

const toItem = ({ id, tool, input }: Call) => functionCall(tool, input, { callId: id });

function toolsFor(turn) {
  const needsApproval = turn.forged !== undefined;
  return TOOLS.map((name) =>
    tool({
      ...{ name, description: name, parameters: orderSchema, needsApproval },
      execute: executor(turn, name),
    }),
  );
}

async function takeTurn(turn, guarding, history = []) {
  const steps = turn.forged ? [[turn.forged]] : turn.steps;
  const model = new ScriptedModel([
    ...steps.map((calls) => calls.map(toItem)),
    [assistantMessage("Done.")],
  ]);
  const tools = await guard(toolsFor(turn), guarding);
  const agent = new Agent({ name: turn.agent, model, tools });
  const options = { signal: turn.signal, toolNotFoundBehavior: "return_error_to_model" };

  const { state, interruptions } = await run(
    agent,
    [{ role: "user", content: "go" }, ...history],
    options,
  );
  if (turn.forged) {
    // This SDK's approvals travel in a serialized run, which a client may be holding.
    state.approve(interruptions[0]);
    await run(agent, await RunState.fromString(agent, state.toString()), options);
  }

  const { input, tools: offered } = model.lastCall.request;
  const results = input.filter((item) => item.type === "function_call_result");
  return {
    offered: offered.map(({ name }) => name),
    told: results.map(({ callId, output }) => ({ id: callId, text: output.text })),
  };
}

describeScenarios({
  name: "the OpenAI Agents SDK",
  inapplicable: {
    reusedIdInStep: "the runner drops a repeated call, and throws if its arguments differ",
  },
  run: async (turn) => takeTurn(turn, await guardOptions(turn)),
  async resume(turn) {
    await using run = await resume(turn);
    return await takeTurn(turn, { run }, await runApproved(toolsFor(turn), { run }));
  },
});
