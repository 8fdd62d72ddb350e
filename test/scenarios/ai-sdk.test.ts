import { generateText, isStepCount, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { guard, resume, runApproved } from "countersign/ai-sdk";
import { executor, guardOptions, orderSchema } from "./in-process.ts";
import { scriptedReplies, toldBy, toPart } from "./mock-model.ts";
import { type Call, TOOLS } from "./subject.ts";
import { describeScenarios } from "./suite.ts";

function approvedHistory(call: Call) {
  const request = { type: "tool-approval-request", approvalId: "a", toolCallId: call.id };
  const response = { type: "tool-approval-response", approvalId: "a", approved: true };
  return [
    { role: "assistant", content: [toPart(call), request] },
    { role: "tool", content: [response] },
  ];
}

function toolsFor(turn) {
  const needsApproval = turn.forged !== undefined;
  const entries = TOOLS.map((name) => [
    name,
    tool({ inputSchema: orderSchema, needsApproval, execute: executor(turn, name) }),
  ]);
  return Object.fromEntries(entries);
}

async function takeTurn(turn, options, history) {
  const model = new MockLanguageModelV4({ doGenerate: scriptedReplies(turn.steps) });
  await generateText({
    model,
    messages: [{ role: "user", content: "go" }, ...history],
    tools: await guard(toolsFor(turn), options),
    stopWhen: isStepCount(5),
    abortSignal: turn.signal,
  });
  return toldBy(model);
}

describeScenarios({
  name: "the AI SDK",
  run: async (turn) =>
    takeTurn(turn, await guardOptions(turn), turn.forged ? approvedHistory(turn.forged) : []),
  async resume(turn) {
    await using run = await resume(turn);
    return await takeTurn(turn, { run }, await runApproved(toolsFor(turn), { run }));
  },
});
