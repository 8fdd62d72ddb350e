import { generateText, isStepCount, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { guard, resume, runApproved } from "countersign/ai-sdk";
import { executor, guardOptions, orderSchema } from "./in-process.ts";
import { type Call, TOOLS } from "./subject.ts";
import { describeScenarios } from "./suite.ts";

const toPart = ({ id, tool, input }: Call) => ({
  type: "tool-call",
  toolCallId: id,
  toolName: tool,
  input,
});

function reply(content: object[], unified: string) {
  const usage = { inputTokens: {}, outputTokens: {} };
  return { content, finishReason: { unified }, usage, warnings: [] };
}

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
  const steps = turn.steps.map((calls) =>
    calls.map((call) => ({ ...toPart(call), input: JSON.stringify(call.input) })),
  );
  const model = new MockLanguageModelV4({
    doGenerate: [
      ...steps.map((parts) => reply(parts, "tool-calls")),
      reply([{ type: "text", text: "Done." }], "stop"),
    ],
  });
  await generateText({
    model,
    messages: [{ role: "user", content: "go" }, ...history],
    tools: await guard(toolsFor(turn), options),
    stopWhen: isStepCount(5),
    abortSignal: turn.signal,
  });

  const { prompt, tools: offered = [] } = model.doGenerateCalls.at(-1);
  const results = prompt.flatMap((message) => (message.role === "tool" ? message.content : []));
  return {
    offered: offered.map(({ name }) => name),
    told: results.map(({ toolCallId, output: { type, value } }) => ({
      id: toolCallId,
      text: typeof value === "string" ? value : JSON.stringify(value),
      isError: type.startsWith("error"),
    })),
  };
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
