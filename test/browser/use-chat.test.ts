import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Browser } from "playwright-core";
import { build, createServer, type PreviewServer, preview } from "vite";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { LOOPBACK } from "../../src/cli/dev/loopback.ts";
import { launchBrowser, newPage } from "../support/browser.ts";
import {
  type ExampleBackend,
  startExampleBackend,
  toolOutputsIn,
} from "../support/example-backend.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { attachRun } from "../support/run.ts";
import { shopBundle } from "../support/shop.ts";

const TOKEN_SECONDS = 3;
const PAGES = { chat: "examples/use-chat", approvals: "test/browser/approvals-page" };

let browser: Browser;
let gateway: Gateway;
let backend: ExampleBackend;
let site: PreviewServer;
let folder: string;

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), "countersign-pages-"));
  for (const [name, root] of Object.entries(PAGES)) {
    await build({
      root,
      configFile: "examples/use-chat/vite.config.ts",
      base: "./",
      logLevel: "error",
      // StrictMode does nothing in React's production build.
      define: { "process.env.NODE_ENV": '"development"' },
      build: { outDir: join(folder, name), minify: false },
    });
  }
  site = await preview({
    configFile: false,
    build: { outDir: folder },
    preview: { host: LOOPBACK, port: 0 },
  });
  gateway = await startGateway({
    vars: { ALLOWED_ORIGINS: new URL(site.resolvedUrls.local[0]).origin },
  });
  backend = await startExampleBackend(gateway);
  await publish();
  browser = await launchBrowser();
});

afterAll(async () => {
  await browser?.close();
  await site?.close();
  await gateway?.stop();
  await backend?.stop();
  await rm(folder, { recursive: true, force: true });
});

function publish(settings: object = {}) {
  const assistant = { backend: backend.settings, disconnectGrace: "30s", ...settings };
  return gateway.publish(shopBundle({ assistant }));
}

const supportToken = (claims = {}) => gateway.token({ roles: ["support"], ...claims });
const timesRefunded = async (amount: number) =>
  (await backend.refunds()).filter((refund) => refund === amount).length;

async function open(name: keyof typeof PAGES, address = `${site.resolvedUrls.local[0]}${name}/`) {
  const page = await newPage(browser);
  const sockets = [];
  page.on("websocket", (socket) => sockets.push(socket));
  await page.route("**/session", async (route) => {
    const token = await supportToken({ expiresInSeconds: TOKEN_SECONDS });
    await route.fulfill({ json: { url: gateway.url, token } });
  });
  await page.goto(address);
  const button = (name: string) => page.getByRole("button", { name });
  async function hold(amount: number) {
    await page.getByRole("textbox").fill(`Refund ${amount} on A-1`);
    await button("Send").click();
    await button("Allow").waitFor();
  }
  return { page, sockets, button, hold, sees: (text: string) => page.getByText(text).waitFor() };
}

test("from another origin, an answer given after the token has expired runs the call once", async () => {
  const { page, button, hold, sees } = await open("chat");
  await hold(240);
  await sleep(TOKEN_SECONDS * 1000 + 500);
  await button("Allow").click();
  await sees("I refunded $240.00");
  expect(await page.getByRole("heading").allTextContents()).toEqual(["user", "assistant"]);
  expect(await timesRefunded(240)).toBe(1);
});

test("a reload keeps the approval request, and so does going offline", async () => {
  const { page, button, hold, sees } = await open("chat");
  await hold(241);
  const isQuestion = ({ payload }) => /^{"type":"tool_authorization"/.test(payload);
  const replayed = page
    .waitForEvent("websocket")
    .then((socket) => socket.waitForEvent("framereceived", isQuestion));
  await page.reload();
  await replayed;
  await page.context().setOffline(true);
  await button("Allow").click();
  await sees("approval-responded");
  await page.context().setOffline(false);
  await sees("I refunded $241.00");
  expect(await page.getByRole("heading").allTextContents()).toEqual(["user", "assistant"]);
  expect(await timesRefunded(241)).toBe(1);
});

test("an approval request that was settled while the page was away comes back settled", async () => {
  const { page, button, hold, sees } = await open("chat");
  await hold(242);
  const threadId = await page.evaluate(() => sessionStorage.getItem("id"));
  const address = page.url();
  await page.goto("about:blank");
  const headers = { "X-Agent-Stop": "1" };
  await gateway.request("POST", "/chat", {
    token: await supportToken(),
    headers,
    body: { threadId },
  });
  await page.goto(address);
  await sees("output-denied");
  expect(await button("Allow").count()).toBe(0);
});

test("stop takes the approval request off the page, and the chat carries on", async () => {
  const { button, hold, sees } = await open("chat");
  await hold(243);
  await button("Stop").click();
  await sees("output-denied");
  await hold(244);
  await button("Allow").click();
  await sees("I refunded $244.00");
  expect(await timesRefunded(243)).toBe(0);
});

test("an app with its own transport gets an attached run's approval request, on one socket", async () => {
  const { sockets, button } = await open("approvals");
  const run = await attachRun(gateway, { token: await supportToken(), threadId: "attached" });
  const call = run.attempt("refund_order", { amount: 245 });
  await call.ask();
  await button("Allow refund_order").waitFor();
  await sleep(TOKEN_SECONDS * 1000 + 500);
  await button("Allow refund_order").click();
  expect(await call.ask(25)).toMatchObject({ status: "allowed" });
  await button("Allow refund_order").waitFor({ state: "detached" });
  expect(sockets).toHaveLength(1);
});

test("the example also loads under Vite's dev server, as its README runs it", async () => {
  const dev = await createServer({
    configFile: "examples/use-chat/vite.config.ts",
    cacheDir: join(folder, "cache"),
    logLevel: "error",
    server: { port: 0 },
  });
  onTestFinished(() => dev.close());
  await dev.listen();
  const { button } = await open("chat", dev.resolvedUrls.local[0]);
  await button("Send").waitFor();
});

describe("a deferred call", () => {
  beforeAll(() => publish({ deferAfter: "0s", authorizeTimeout: "24h" }));
  afterAll(() => publish());

  async function defer(amount: number) {
    const chat = await open("chat");
    await chat.hold(amount);
    await chat.sees("is waiting for approval");
    const roles = () => chat.page.getByRole("heading").allTextContents();
    return { ...chat, roles };
  }

  test("can be allowed after its reply and a reload, and the resumed turn joins the chat once", async () => {
    const { page, button, sees, roles } = await defer(261);
    const clicked = Promise.withResolvers();
    await page.route("**/transcript?*", (route) => clicked.promise.then(() => route.continue()));
    await page.reload();
    await button("Allow").dblclick();
    clicked.resolve();
    await sees("I refunded $261.00");
    await sees("tool-refund_order: output-available");
    await page.reload();
    await page.getByRole("textbox").fill("look up A-1");
    await button("Send").click();
    await sees("Order A-1");
    expect(await roles()).toEqual(["user", "assistant", "assistant", "user", "assistant"]);
    expect(await timesRefunded(261)).toBe(1);
    const told = toolOutputsIn((await backend.modelCalls()).at(-1).prompt);
    expect(told).toMatchObject([{ value: { amount: 261 } }, { value: { id: "A-1" } }]);
  });

  test("that was allowed while the page was away is there when it comes back", async () => {
    const { page, sees, roles } = await defer(262);
    const address = page.url();
    await page.goto("about:blank");
    const token = await supportToken();
    const { approvals } = (await gateway.request("GET", "/v1/approvals", { token })).body;
    const { authorizationId } = approvals.find(({ input }) => input.amount === 262);
    await gateway.request("POST", `/v1/approvals/${authorizationId}`, {
      token,
      body: { allow: true },
    });
    await expect.poll(() => timesRefunded(262)).toBe(1);
    await page.goto(address);
    await sees("I refunded $262.00");
    expect(await roles()).toEqual(["user", "assistant", "assistant"]);
  });

  test("can be withdrawn after a later turn, and the chat then disconnects", async () => {
    const { page, button, sees, sockets } = await defer(263);
    await page.getByRole("textbox").fill("look up A-1");
    await button("Send").click();
    await sees("Order A-1");
    await button("Deny").click();
    await sees("output-denied");
    await expect.poll(() => sockets.filter((socket) => !socket.isClosed())).toEqual([]);
    expect(await timesRefunded(263)).toBe(0);
  });
});
