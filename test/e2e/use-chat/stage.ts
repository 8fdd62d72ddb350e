import { randomUUID } from "node:crypto";
import { Chat } from "@ai-sdk/react";
import { createChatTransport } from "countersign/client";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { type ExampleBackend, startExampleBackend } from "../../support/example-backend.ts";
import { startFlakyLine } from "../../support/flaky-line.ts";
import { type Gateway, startGateway } from "../../support/gateway.ts";
import { startPuppetBackend } from "../../support/puppet-backend.ts";
import { runWith } from "../../support/run.ts";
import { SHOP_TOOLS, shopBundle } from "../../support/shop.ts";

export let gateway: Gateway;
export let backend: ExampleBackend;
export let puppet: Awaited<ReturnType<typeof startPuppetBackend>>;

/** Registers the hooks that start and stop the gateway and both backends. */
export function setStage() {
  beforeAll(start);
  afterAll(stop);
}

async function start() {
  gateway = await startGateway();
  backend = await startExampleBackend(gateway);
  puppet = await startPuppetBackend();
  const tools = SHOP_TOOLS.map((tool) =>
    tool.name === "refund_order" ? { ...tool, editable: true } : tool,
  );
  const played = { backend: { url: puppet.url, protocol: "ai-sdk" }, disconnectGrace: "1m", tools };
  const agents = {
    assistant: { backend: backend.settings, disconnectGrace: "1m", tools },
    puppet: { ...played, delegates: ["helper"] },
    hasty: { ...played, authorizeTimeout: "500ms" },
    quiet: { ...played, emit: ["text", "tool_authorization", "chunk", "done"] },
    plain: { ...played, backend: { url: puppet.url, protocol: "frames" } },
    helper: {},
  };
  const obligations = [{ kind: "redact", fields: ["card"] }];
  const restrictions = [
    {
      id: "hide-card",
      action: "execute",
      resourceType: "tool",
      ids: ["lookup_order"],
      obligations,
    },
  ];
  await gateway.publish(shopBundle(agents, { restrictions }));
}

async function stop() {
  await gateway?.stop();
  await backend?.stop();
  puppet?.stop();
}

export const token = () => gateway.token({ roles: ["support"] });
export const timesRefunded = async (amount: number) =>
  (await backend.refunds()).filter((refund) => refund === amount).length;
export const input = (toolCallId: string, toolName: string, input: object) => ({
  type: "tool-input-available",
  toolCallId,
  toolName,
  input,
});
export const output = (toolCallId: string, output: unknown) => ({
  type: "tool-output-available",
  toolCallId,
  output,
});
export const STEP = { type: "start-step" };
export const END = [{ type: "finish" }, "[DONE]"];

export async function open(
  agent = "assistant",
  { id = randomUUID(), messages = [], ...init } = {},
) {
  const line = await startFlakyLine(gateway.url);
  const transport = createChatTransport({ url: line.url, agent, token, messages });
  const chat = new Chat({ id, messages, transport, ...init });
  onTestFinished(() => {
    transport.close();
    line.stop();
  });
  const calls = () =>
    chat.messages.flatMap(({ parts }) => parts.filter((part) => "toolCallId" in part));
  const sees = (...states: string[]) =>
    expect.poll(() => calls().map(({ state }) => state)).toEqual(states);
  function answer(position: number, approved: boolean, fields = {}) {
    const { id } = calls()[position].approval;
    void chat.addToolApprovalResponse({ id, approved });
    return transport.answer(id, { allow: approved, ...fields });
  }
  /** Sends a message to the puppet, and gives the test both halves of the backend. */
  async function play(message: object = { text: "go" }, options?: object) {
    const done = chat.sendMessage(message, options);
    const turn = await puppet.nextTurn();
    const run = runWith(gateway, turn.runToken, agent);
    await run.discover();
    return { ...turn, run, done };
  }
  const reload = () => {
    transport.close();
    return open(agent, { id, messages: structuredClone(chat.messages) });
  };
  return { id, chat, transport, line, calls, sees, answer, play, reload };
}
