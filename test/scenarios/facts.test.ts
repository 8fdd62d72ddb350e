// Facts from earlier results, through each enforcement point's real client.
import { afterAll, beforeAll, expect, test } from "vitest";
import { attach } from "../../src/sdk/guard/index.ts";
import { airlineBundle } from "../support/airline.ts";
import { colleague } from "../support/approvals.ts";
import { startGateway } from "../support/gateway.ts";
import { connectMcp, jsonResult, REVISIONS, startMcpServer } from "../support/mcp.ts";
import { APIS, newKey, newProgram } from "../support/model/programs.ts";
import { startProvider } from "../support/model/provider.ts";
import { newChat } from "../support/shop.ts";

const TOOLS = ["get_reservation", "change_reservation", "cancel_reservation"];
const CABINS = { A: "business", private: "economy" };
const outputOf = (_tool, { id }) => ({ id, cabin: CABINS[id], card: "4242" });
const STEPS = [
  ["get_reservation", "A"],
  ["get_reservation", "private"],
  ["cancel_reservation", "A"],
  ["cancel_reservation", "private"],
];

let gateway;
let provider;
let server;
beforeAll(async () => {
  provider = await startProvider();
  server = await startMcpServer(TOOLS, ({ tool, input }) => jsonResult(outputOf(tool, input)));
  const mcp = [{ name: "airline", url: server.url }];
  const bundle = airlineBundle({
    assistant: { attach: { secret: "BACKEND_KEY" }, model: provider.settings, mcp },
    router: { type: "mcp-router", approvals: "inbox", mcp },
  });
  gateway = await startGateway({ bundle, vars: provider.vars });
});
afterAll(() => Promise.all([gateway.stop(), provider.stop(), server.stop()]));

/** Of all the steps, only the last asks. It shows the reservation as the model was shown it. */
async function expectOneRequest(person, done: Promise<unknown>) {
  await expect.poll(async () => (await person.inbox()).approvals).toHaveLength(1);
  const [request] = (await person.inbox()).approvals;
  expect(request).toMatchObject({
    input: { id: "private" },
    factSources: { reservation: { tool: "get_reservation" } },
  });
  expect(request.facts).toEqual({ reservation: { id: "private", cabin: "economy" } });
  expect((await person.answer(request.authorizationId)).status).toBe(204);
  await done;
}

async function inTurn(call) {
  for (const [tool, id] of STEPS) await call(tool, { id });
}

const requesterOf = ({ who }) => colleague(gateway, who.tenant, who.sub, who.roles);

test("through a guard", async () => {
  const chat = await newChat(gateway);
  await using run = await attach({ ...chat, url: gateway.url, key: gateway.backendKey });
  await run.discover(TOOLS);
  const call = (tool, input) =>
    run.call({ tool, input, toolCallId: crypto.randomUUID() }, () => outputOf(tool, input));
  await expectOneRequest(await requesterOf(chat), inTurn(call));
});

test.for(
  REVISIONS.flatMap((it) => [
    [it, "assistant"],
    [it, "router"],
  ]),
)("through MCP, from a %s client of the %s", async ([revision, agent]) => {
  const chat = await newChat(gateway);
  const { token } = agent === "router" ? chat : await chat.attach();
  const client = await connectMcp(revision, gateway.url, agent, token);
  await client.list();
  await expectOneRequest(await requesterOf(chat), inTurn(client.call));
  await client.close();
});

async function converse(api, replies) {
  const key = await newKey(gateway);
  const steps = replies.map((calls) => ({
    calls: calls.map(([name, id]) => ({ name, input: { id } })),
  }));
  const script = provider.script([...steps, { text: "Done." }]);
  const program = newProgram(key, { api, stream: true }, script, { tools: TOOLS });
  program.outputOf = (tool, input) => JSON.stringify(outputOf(tool, input));
  return { key, program, done: program.say("Cancel both.") };
}

test.for(APIS)("through the model proxy, on %s", async (api) => {
  const { key, done } = await converse(
    api,
    STEPS.map((step) => [step]),
  );
  await expectOneRequest(key.owner, done);
});

test("a model's call that follows a write in the same reply is asked about without the fact", async () => {
  const together = [
    ["change_reservation", "A"],
    ["cancel_reservation", "A"],
  ];
  const { key, program, done } = await converse("chat", [[STEPS[0]], together]);
  const [request] = await key.requests();
  expect([request.factSources, program.ran.length]).toEqual([{ reservation: null }, 1]);
  await key.owner.answer(request.authorizationId);
  await done;
  expect(program.ran.map(([tool]) => tool)).toEqual(TOOLS);
});
