import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { newChat } from "../support/shop.ts";

let gateway: Gateway;
beforeAll(async () => {
  gateway = await startGateway();
});
afterAll(() => gateway?.stop());

function node(args: string[]) {
  const env = { COUNTERSIGN_URL: gateway.url, COUNTERSIGN_BACKEND_KEY: gateway.backendKey };
  const options = { env, timeout: 50_000 };
  return promisify(execFile)(
    process.execPath,
    ["--conditions=countersign-source", ...args],
    options,
  );
}

test.for(["tool-loop", "langchain", "openai-agents"])(
  "examples/%s refunds once it is allowed",
  async (name) => {
    await gateway.publish(await readFile(`examples/${name}/countersign.yaml`, "utf8"));
    const chat = await newChat(gateway);
    const socket = await chat.socket();
    const allow = async () =>
      chat.answer((await socket.next("tool_authorization")).authorizationId);
    const [{ stdout }] = await Promise.all([
      node([`examples/${name}/main.ts`, chat.token, chat.threadId]),
      allow(),
    ]);
    expect(stdout).toBe("The tool said: Refunded 240 on A-1.\n");
  },
);

test.for([
  ["countersign", []],
  ["countersign/guard", []],
  ["countersign/ai-sdk", ["ai"]],
  ["countersign/langchain", ["@langchain"]],
  ["countersign/openai-agents", ["@openai"]],
])("%s loads no framework but its own", async ([entry, expected]) => {
  const script = `
    const seen = new Set();
    (await import("node:module")).registerHooks({
      resolve: (name, context, next) => (seen.add(name.split("/")[0]), next(name, context)),
    });
    await import("${entry}");
    console.log(JSON.stringify(["ai", "langchain", "@langchain", "@openai"].filter((name) => seen.has(name))));`;
  const { stdout } = await node(["--input-type=module", "--eval", script]);
  expect(JSON.parse(stdout)).toEqual(expected);
});
