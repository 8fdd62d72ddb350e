import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { startGateway } from "../support/gateway.ts";
import { newChat } from "../support/shop.ts";
import { startPython } from "./python.ts";

async function startExample(deferAfter: string) {
  const gateway = await startGateway();
  onTestFinished(gateway.stop);
  const python = startPython(["examples/python/server.py"], {
    COUNTERSIGN_URL: gateway.url,
    PORT: "0",
  });
  onTestFinished(async () => void (await python.stop()));
  const url = await python.printed(/listening on (\S+) /);
  await gateway.publish(
    readFileSync("countersign.yaml", "utf8")
      .replace("http://127.0.0.1:8788", url)
      .replace("protocol: ai-sdk", "protocol: frames")
      .replace(/deferAfter: \S+/, `deferAfter: ${deferAfter}`),
  );

  const chat = await newChat(gateway);
  const socket = await chat.socket();
  return { url, chat, socket };
}

test("the example redacts a lookup, and refunds only what the person allows", async () => {
  const { url, chat, socket } = await startExample("1m");
  socket.send({ type: "message", text: "look up A-1, refund 100 on A-1 and 240 on A-1" });
  await chat.answer((await socket.next("tool_authorization")).authorizationId, "deny");
  await chat.answer((await socket.next("tool_authorization")).authorizationId);
  const { text } = await socket.next("done");

  const outputs = [
    { total: 48_000, refunds: [], customer: { id: "C-1" } },
    { authorized: false, reason: "a person denied this call" },
    { orderId: "A-1", refunds: [240] },
  ];
  expect(JSON.parse(text.replace("I was told: ", ""))).toEqual(outputs);
  const results = socket.frames.filter(({ type }) => type === "tool_result");
  expect(results.map(({ output }) => output)).toEqual(outputs);
  expect((await fetch(url, { method: "POST", body: '{"message":"hi"}' })).status).toBe(403);
});

test("the example is woken for a deferred refund", async () => {
  const { chat, socket } = await startExample("0s");
  socket.send({ type: "message", text: "refund 240 on A-1" });
  expect((await socket.next("done")).text).toContain("waiting for approval");
  await chat.answer((await socket.next("tool_authorization")).authorizationId);
  expect((await socket.next("done")).text).toContain('"refunds": [240]');
});
