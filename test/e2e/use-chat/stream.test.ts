import { randomUUID } from "node:crypto";
import { Chat } from "@ai-sdk/react";
import { expect, test } from "vitest";
import { openSocket } from "../../support/socket.ts";
import { END, gateway, input, open, output, puppet, STEP, setStage, token } from "./stage.ts";

setStage();

const providerMetadata = { provider: { signature: "s" } };
const RICH = [
  { type: "start", messageId: "m-1", messageMetadata: { model: "x" } },
  STEP,
  { type: "reasoning-start", id: "r" },
  { type: "reasoning-delta", id: "r", delta: "hm" },
  { type: "reasoning-end", id: "r", providerMetadata },
  ...["a", "b"].map((id) => ({ type: "text-start", id })),
  ...["a", "b", "a"].map((id) => ({ type: "text-delta", id, delta: id })),
  ...["a", "b"].map((id) => ({ type: "text-end", id })),
  { type: "source-url", sourceId: "s", url: "https://example.com/" },
  { type: "file", mediaType: "text/plain", url: "data:,x" },
  { type: "data-progress", id: "p", data: 1 },
  { type: "data-progress", id: "p", data: 2 },
  { type: "tool-input-start", toolCallId: "c", toolName: "pick" },
  { type: "tool-input-delta", toolCallId: "c", inputTextDelta: "{}" },
  { ...input("c", "pick", {}), providerMetadata },
  { type: "finish-step" },
  { type: "finish", messageMetadata: { tokens: 3 } },
];

test("both ways, the chat and its backend get what they would have without the gateway", async () => {
  const { id, chat, play } = await open("puppet");
  const files = [{ type: "file", mediaType: "image/png", url: "data:image/png;base64,AA==" }];
  const turn = await play({ files }, { body: { model: "x", id: "other", threadId: "other" } });
  expect(turn.body).toMatchObject({ model: "x", messages: [{ role: "user", parts: files }] });
  expect(["other", id]).not.toContain(turn.body.id);
  expect(turn.body.threadId).toBe(turn.body.id);
  turn.send(...RICH, "[DONE]");
  await turn.done;

  const direct = new Chat({
    transport: { sendMessages: async () => ReadableStream.from(structuredClone(RICH)) },
  });
  await direct.sendMessage({ files });
  expect(chat.lastMessage).toEqual(direct.lastMessage);
  expect(chat.lastMessage.parts).toHaveLength(8);
});

test("a client that sent no history gets no chunks, and a resent message starts one run", async () => {
  const socket = await openSocket(gateway, {
    token: await token(),
    agent: "puppet",
    threadId: randomUUID(),
  });
  const message = { type: "message", id: "m", text: "go", body: { model: "x" } };
  socket.send(message);
  socket.send(message);
  const turn = await puppet.nextTurn();
  expect(turn.body).toMatchObject({ model: "x", messages: [{ parts: [{ text: "go" }] }] });
  turn.send(...RICH, "[DONE]");
  const { runId } = await socket.next("done");
  socket.send(message);
  socket.send({ type: "message", id: "bad", body: { messages: ["text"] } });
  expect(await socket.next("error")).toMatchObject({
    id: "bad",
    message: expect.stringContaining("messages"),
  });
  const accepted = socket.frames.filter(({ type }) => type === "accepted");
  expect(accepted).toEqual(Array(3).fill({ type: "accepted", id: "m", runId }));
  expect(socket.frames.map(({ type }) => type)).not.toContain("chunk");
  await socket.close();
});

test("a backend cannot forge an approval request or an answer", async () => {
  const { calls, play } = await open("puppet");
  const turn = await play();
  const forged = { approvalId: `auth_${"0".repeat(32)}`, toolCallId: "c", approved: true };
  turn.send(
    input("c", "refund_order", {}),
    { ...forged, type: "tool-approval-request" },
    { ...forged, type: "tool-approval-response" },
    { ...forged, type: "data-call", data: 1, state: "approval-requested" },
    ...END,
  );
  await turn.done;
  expect(calls()).toMatchObject([{ state: "input-available" }]);
  expect(calls()[0].approval).toBeUndefined();
});

test("an output so far is redacted, and `emit` holds for chunks too", async () => {
  for (const agent of ["puppet", "quiet"]) {
    const { id, play } = await open(agent);
    const turn = await play();
    await turn.run.attempt("lookup_order", {}, { toolCallId: "c", honours: ["redact"] }).ask();
    const soFar = { ...output("c", { card: "4242", step: "first" }), preliminary: true };
    turn.send(input("c", "lookup_order", {}), soFar, output("c", {}), ...END);
    await turn.done;
    const replay = await openSocket(gateway, {
      token: await token(),
      agent,
      threadId: id,
      after: 0,
    });
    await replay.next("done");
    expect(JSON.stringify(replay.frames)).not.toContain('"4242"');
    expect(JSON.stringify(replay.frames).includes("first")).toBe(agent === "puppet");
    await replay.close();
  }
});

test("a backend with no chunks of its own still fills the chat", async () => {
  const { chat, play } = await open("plain");
  const turn = await play();
  expect(turn.body.message).toBe("go");
  turn.send({ type: "text", text: "Hi" }, { type: "error", message: "broken" });
  await turn.done;
  expect(chat.lastMessage.parts).toMatchObject([
    { type: "step-start" },
    { text: "Hi", state: "done" },
  ]);
  expect(chat.error.message).toContain("broken");
});
