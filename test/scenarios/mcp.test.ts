import { resume } from "countersign/guard";
import { decodeJwt } from "jose";
import { afterAll } from "vitest";
import { LINK } from "../../src/sdk/guard/gateway.ts";
import { connectMcp, jsonResult, REVISIONS, startMcpServer } from "../support/mcp.ts";
import { send } from "../support/request.ts";
import { outputOf, TOOLS, type Turn } from "./subject.ts";
import { describeScenarios } from "./suite.ts";

/** Every scenario has a tenant of its own, which the gateway names to the server. */
const turns = new Map<unknown, Turn>();
const server = await startMcpServer(TOOLS, ({ tool, input, tenant }, { _meta }) => {
  turns.get(tenant).onExecute(tool, input, _meta["countersign/callId"]);
  return jsonResult(outputOf(input));
});
afterAll(server.stop);

async function runTokenOf({ url, runToken: token, delegate: agent }: Turn) {
  if (!agent) return token;
  const opened = await send("POST", `${url}/v1/run/children`, { token, body: { agent } });
  return (await opened.json()).runToken;
}

const NO_FACTS = "no backend code runs before the call";
const NO_LINE = "the gateway runs the tool itself, and a client that is cut off has given up";

for (const revision of REVISIONS) {
  describeScenarios({
    name: `MCP, with the official ${revision} client`,
    inapplicable: {
      ...{ facts: NO_FACTS, factsFail: NO_FACTS, factsEdited: NO_FACTS },
      editedFactsFail: NO_FACTS,
      ...{ unreachable: NO_LINE, retry: NO_LINE },
      undeclared: "it is reported in the audit log, which test/e2e/mcp checks",
    },
    configure(bundle) {
      for (const agent of Object.values(bundle.agents)) {
        agent.mcp = [{ name: "shop", url: server.url }];
      }
      return {};
    },
    async resume(turn) {
      await using run = await resume(turn);
      const runToken = run[LINK].gateway.headers.get("Authorization").slice("Bearer ".length);
      return await this.run({ ...turn, runToken, steps: [[turn.call]] });
    },
    async run(turn) {
      const { url, delegate, agent, signal, forged, steps } = turn;
      turns.set(decodeJwt(turn.runToken).tenantId, turn);
      const client = await connectMcp(revision, url, delegate ?? agent, await runTokenOf(turn));
      const offered = await client.names();
      const told = [];
      // MCP has no place for an approval, so a forged one is at most a call.
      for (const step of forged ? [[forged], ...steps] : steps) {
        const results = step.map(async ({ id, tool, input }) => {
          const { content, isError } = await client.call(tool, input, { signal });
          return { id, text: content[0].text, isError };
        });
        told.push(...(await Promise.all(results)));
      }
      await client.close();
      return { offered, told };
    },
  });
}
