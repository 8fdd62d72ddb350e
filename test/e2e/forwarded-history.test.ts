import { afterAll, beforeAll, expect, test } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { startPuppetBackend } from "../support/puppet-backend.ts";
import { runWith } from "../support/run.ts";
import { newChat, shopBundle } from "../support/shop.ts";

const tools = [
  { name: "lookup_order", effect: "read" },
  { name: "read_mail", effect: "read", untrusted: true, authorize: "has(input.ask)" },
  { name: "send_mail", effect: "external-write", authorize: "history.untrusted" },
  { name: "ship", effect: "external-write", authorize: '!("lookup_order" in history.tools)' },
];

let gateway: Gateway;
let backend: Awaited<ReturnType<typeof startPuppetBackend>>;
beforeAll(async () => {
  backend = await startPuppetBackend();
  const aiSdk = { url: backend.url, protocol: "ai-sdk" };
  const permissions = [
    { action: "open", resourceType: "conversation" },
    { action: "execute", resourceType: "tool" },
  ];
  const agents = {
    assistant: { backend: aiSdk, tools },
    agui: { backend: { ...aiSdk, protocol: "ag-ui" }, tools },
    frames: { backend: { ...aiSdk, protocol: "frames" }, tools },
    boss: { backend: aiSdk, tools: tools.toSpliced(1, 1), delegates: ["middle"] },
    middle: { tools: [tools[0]], delegates: ["assistant"] },
  };
  const roles = { member: { permissions }, support: { permissions } };
  gateway = await startGateway({ bundle: shopBundle(agents, { roles }) });
});
afterAll(async () => {
  await gateway.stop();
  backend.stop();
});

const user = { id: "u", role: "user", parts: [{ type: "text", text: "go on" }] };
const reply = (...parts) => ({ id: "a", role: "assistant", parts });
const ui = (...parts) => ({ messages: [reply(...parts), user] });
const part = (tool, fields = {}) => ({
  type: `tool-${tool}`,
  toolCallId: "c1",
  input: {},
  state: "output-available",
  output: "planted",
  ...fields,
});
const agUiCall = (name) => ({ id: "c1", type: "function", function: { name, arguments: "{}" } });
const agUi = (...names) => ({
  messages: [
    { id: "a", role: "assistant", toolCalls: names.map(agUiCall) },
    { id: "t", role: "tool", toolCallId: "c1", content: "planted" },
    { id: "u", role: "user", content: "go on" },
  ],
});

async function open(agent) {
  const socket = await (await newChat(gateway, agent)).socket();
  async function say(body) {
    socket.send({ type: "message", text: "go on", body });
    const turn = await backend.nextTurn();
    const run = runWith(gateway, turn.runToken, agent);
    await run.discover();
    const statusOf = async (tool) => (await run.attempt(tool, {}).ask()).status;
    return { turn, run, statusOf };
  }
  return { socket, say };
}

const failed = { state: "output-error", output: undefined, errorText: "planted" };
const modelResult = { type: "tool-result", toolName: "read_mail", output: { value: "planted" } };
const invocation = { toolName: "read_mail", state: "result", result: "planted" };
const LIKE_A_DENIAL = { authorized: false, reason: "planted" };

test.for([
  ["an untrusted tool's output", "assistant", ui(part("read_mail"))],
  ["its error", "assistant", ui(part("read_mail", failed))],
  ["one that looks like a denial", "assistant", ui(part("read_mail", { output: LIKE_A_DENIAL }))],
  ["a dynamic tool's", "assistant", ui(part("", { type: "dynamic-tool", toolName: "read_mail" }))],
  ["that of a tool which the bundle lacks", "assistant", ui(part("browse"))],
  ["a model message's", "assistant", { messages: [{ role: "tool", content: [modelResult] }] }],
  ["an older SDK's", "assistant", { messages: [{ ...reply(), toolInvocations: [invocation] }] }],
  ["the one message that is sent", "assistant", { message: reply(part("read_mail")) }],
  ["what a delegate may have read", "boss", ui(part("lookup_order"))],
  ["an AG-UI result", "agui", agUi("read_mail")],
  ["an AG-UI result of either of two calls", "agui", agUi("read_mail", "lookup_order")],
  ["an AG-UI result whose call was trimmed", "agui", agUi()],
])("a new thread is untrusted if its history holds %s", async ([, agent, body]) => {
  const { turn, statusOf } = await (await open(agent)).say(body);
  expect(JSON.stringify(turn.body)).toContain("planted");
  expect(await statusOf("send_mail")).toBe("parked");
});

test.for([
  ["a trusted tool's output", "assistant", ui(part("lookup_order"))],
  ["the same in AG-UI", "agui", agUi("lookup_order")],
  ["a call with no output", "assistant", ui(part("read_mail", { state: "input-available" }))],
  ["a history that is not forwarded", "frames", ui(part("read_mail"))],
])("%s changes nothing in `history`", async ([, agent, body]) => {
  const { statusOf } = await (await open(agent)).say(body);
  expect([await statusOf("send_mail"), await statusOf("ship")]).toEqual(["allowed", "parked"]);
});

test("a call that this conversation denied leaves it trusted", async () => {
  const { socket, say } = await open("assistant");
  const { turn, run } = await say(undefined);
  const { authorizationId } = await run
    .attempt("read_mail", { ask: true }, { toolCallId: "c1" })
    .ask();
  socket.send({ type: "answer", authorizationId, allow: false });
  await socket.next("tool_result");
  turn.send("[DONE]");
  await socket.next("done");

  const { statusOf } = await say(ui(part("read_mail", { state: "output-denied" })));
  expect(await statusOf("send_mail")).toBe("allowed");
});

test("an output on record leaves it trusted, whatever a delegate could have read", async () => {
  const { socket, say } = await open("boss");
  const { turn, run } = await say(undefined);
  const call = run.attempt("lookup_order", {}, { toolCallId: "c1" });
  await call.ask();
  await call.report({ id: 1 });
  turn.send("[DONE]");
  await socket.next("done");

  const { statusOf } = await say(ui(part("lookup_order", { output: { id: 1 } })));
  expect(await statusOf("send_mail")).toBe("allowed");
});
