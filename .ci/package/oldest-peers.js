// Runs in a project that has the oldest release of each peer. Each adapter allows one call and denies one.
import { setTimeout as sleep } from "node:timers/promises";
import { tool as langChainTool } from "@langchain/core/tools";
import { tool as agentsTool, invokeFunctionTool, RunContext } from "@openai/agents-core";
import { generateText, stepCountIs } from "ai";
import * as aiSdk from "countersign/ai-sdk";
import * as langChain from "countersign/langchain";
import * as openAiAgents from "countersign/openai-agents";
import { useApprovals } from "countersign/react";
import { createElement } from "react";
import { create } from "react-test-renderer";
import { model } from "./model.js";
import { tools } from "./tools.js";

const { COUNTERSIGN_URL: url, USER_TOKEN: token } = process.env;
const where = { url, token, agent: "assistant", threadId: "oldest-peers" };
const { description, inputSchema: schema, execute } = tools.refund_order;
const [name, args] = ["refund_order", { orderId: "A-1", amount: 240 }];

const ADAPTERS = {
  async ai(run) {
    const guarded = await aiSdk.guard(tools, { run });
    return (await generateText({ model, prompt: "Go", tools: guarded, stopWhen: stepCountIs(2) }))
      .text;
  },
  async "@langchain/core"(run) {
    const [guarded] = await langChain.guard(
      [langChainTool(execute, { name, description, schema })],
      { run },
    );
    return (await guarded.invoke({ type: "tool_call", id: "call_1", name, args })).content;
  },
  async "@openai/agents-core"(run) {
    const given = agentsTool({ name, description, parameters: schema, execute });
    const [tool] = await openAiAgents.guard([given], { run });
    const call = { tool, runContext: new RunContext(), input: JSON.stringify(args) };
    return JSON.stringify(await invokeFunctionTool(call));
  },
};

async function until(find, what) {
  for (let waited = 0; waited < 20_000; waited += 20) {
    if (find()) return find();
    await sleep(20);
  }
  throw new Error(`gave up waiting for ${what}`);
}

let approvals;
function Page() {
  approvals = useApprovals(where);
  return null;
}
create(createElement(Page));
await until(() => approvals?.status === "open", "the connection");

const told = {};
for (const [peer, takeTurn] of Object.entries(ADAPTERS)) {
  told[peer] = [];
  for (const allow of [true, false]) {
    const run = await aiSdk.attach(where);
    const turn = takeTurn(run);
    const { authorizationId } = await until(() => approvals.pending[0], `a request from ${peer}`);
    await approvals.answer(authorizationId, { allow });
    told[peer].push(await turn);
    await until(() => approvals.pending.length === 0, "the request to close");
    await run.end();
  }
}
console.log(JSON.stringify(told));
process.exit();
