/** Both example pages say what is known of a message, an answer and a call, and no more. */
import { randomUUID } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Browser } from "playwright-core";
import { build, type PreviewServer, preview } from "vite";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { LOOPBACK } from "../../src/cli/dev/loopback.ts";
import { needs, officeBundle, onRefunds } from "../support/approvals.ts";
import { launchBrowser, newPage } from "../support/browser.ts";
import { startFlakyLine } from "../support/flaky-line.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { startPuppetBackend } from "../support/puppet-backend.ts";
import { runWith } from "../support/run.ts";

let browser: Browser;
let gateway: Gateway;
let puppet: Awaited<ReturnType<typeof startPuppetBackend>>;
let folder: string;
const sites: Record<string, PreviewServer> = {};

beforeAll(async () => {
  puppet = await startPuppetBackend();
  const assistant = { backend: { url: puppet.url, protocol: "ai-sdk" }, disconnectGrace: "1m" };
  const restrictions = [onRefunds("large", "input.amount > 1000.0", needs(["manager"]))];
  gateway = await startGateway({
    bundle: officeBundle({ assistant }, { restrictions }),
    vars: { ALLOWED_ORIGINS: "*" },
  });
  folder = await mkdtemp(join(tmpdir(), "countersign-pages-"));
  // The chat page expects the gateway at its own origin.
  const server = { host: LOOPBACK, port: 0, proxy: { "/v1": { target: gateway.url, ws: true } } };
  for (const name of ["chat", "use-chat"]) {
    const shared = { logLevel: "silent", build: { outDir: join(folder, name) } } as const;
    const root = `examples/${name}`;
    await build({ ...shared, root, configFile: `${root}/vite.config.ts` });
    sites[name] = await preview({ ...shared, configFile: false, preview: server });
  }
  browser = await launchBrowser();
});

afterAll(async () => {
  await browser?.close();
  for (const site of Object.values(sites)) await site.close();
  await gateway?.stop();
  puppet?.stop();
  await rm(folder, { recursive: true, force: true });
});

async function open(name: "chat" | "use-chat") {
  const line = await startFlakyLine(sites[name].resolvedUrls.local[0]);
  onTestFinished(line.stop);
  const page = await newPage(browser, { viewport: { width: 760, height: 720 } });
  const token = await gateway.token({ tenant: randomUUID(), sub: "ann", roles: ["support"] });
  const demo = { issuer: line.url, agent: "assistant", accounts: [{ id: "ann", label: "Ann" }] };
  await page.route("**/demo.json", (route) => route.fulfill({ json: demo }));
  await page.route("**/demo/token", (route) => route.fulfill({ json: { access_token: token } }));
  await page.route("**/session", (route) => route.fulfill({ json: { url: line.url, token } }));
  await page.goto(line.url);

  const button = (label: string) => page.getByRole("button", { name: label, exact: true });
  const sees = (text: string) => page.getByText(text).first().waitFor();
  async function say(text: string) {
    await page.getByRole("textbox", { name: "Message" }).fill(text);
    await button("Send").click();
  }
  async function startRun() {
    await say("Help me with A-1");
    const turn = await puppet.nextTurn();
    turn.send({ type: "text-start", id: "t" }, { type: "text-delta", id: "t", delta: "On it." });
    await sees("On it.");
    return turn;
  }
  async function hold(amount: number) {
    const run = runWith(gateway, (await startRun()).runToken);
    await run.discover();
    const call = run.attempt("refund_order", { orderId: "A-1", amount });
    await call.ask();
    await button("Allow").waitFor();
    return call;
  }
  return { page, line, button, sees, say, startRun, hold };
}

describe.each([
  { name: "chat", paid: "Allowed, done", denied: "Denied", released: "Allowed, in progress" },
  {
    name: "use-chat",
    paid: "output-available",
    denied: "output-denied",
    released: "approval-responded",
  },
] as const)("$name", ({ name, paid, denied, released }) => {
  test("a queued message shows as queued, also after a reload, and as dropped after a stop", async () => {
    const { page, button, sees, say, startRun } = await open(name);
    await startRun();
    await say("And refund 5");
    await sees("Queued");
    await page.reload();
    await sees("Queued");
    await button("Stop").click();
    await sees("Dropped");
    await page.reload();
    await sees("Dropped");
  });

  test("a message that was queued before a reload gets its reply", async () => {
    const { page, sees, say, startRun } = await open(name);
    const first = await startRun();
    await say("And refund 5");
    await sees("Queued");
    await page.reload();
    await sees("Queued");
    first.send({ type: "finish" }, "[DONE]");
    const second = await puppet.nextTurn();
    second.send({ type: "text-start", id: "t" }, { type: "text-delta", id: "t", delta: "Next." });
    await sees("Next.");
    expect(await page.getByText("Queued").count()).toBe(0);
    expect(await page.getByText("On it.", { exact: true }).count()).toBe(1);
  });

  test("a message typed offline and then stopped is dropped, and never reaches the agent", async () => {
    const { line, button, sees, say, startRun } = await open(name);
    const first = await startRun();
    line.cut();
    await say("Refund 5 on A-1");
    await sees("Will be sent once connected");
    await button("Stop").click();
    await sees("Dropped");
    line.mend();
    await first.closed;
    await say("Something else");
    const next = JSON.stringify((await puppet.nextTurn()).body);
    expect(next).toContain("Something else");
    expect(next).not.toContain("Refund 5");
  });

  test("an allow whose reply is lost could not be confirmed, until the gateway answers", async () => {
    const { page, line, button, sees, hold } = await open(name);
    const call = await hold(240);
    line.loseReplies();
    await button("Allow").click();
    await call.ask(25);
    line.cut();
    await sees("Could not confirm");
    expect(await button("Allow").count()).toBe(0);
    line.mend();
    await page.getByText("Could not confirm").waitFor({ state: "detached" });
    await sees(released);
  });

  test("a call stopped after its release may have run, until its late result comes", async () => {
    const { button, sees, hold } = await open(name);
    const call = await hold(240);
    await button("Allow").click();
    await call.ask(25);
    await button("Stop").click();
    await sees("it may have run");
    await call.report("paid");
    await sees(paid);
  });

  test("a call stopped while it waits for a manager is denied", async () => {
    const { button, sees, hold } = await open(name);
    await hold(2000);
    await button("Allow").click();
    await button("Allow")
      .and(button("Allow").page().locator(":not([aria-disabled=true])"))
      .waitFor({ state: "detached" });
    await button("Stop").click();
    await sees(denied);
  });
});

test("an accepted allow is shown as answered when the connection then fails", async () => {
  const { line, button, sees, hold } = await open("chat");
  await hold(240);
  await button("Allow").click();
  await sees("Answered");
  line.cut();
  await sees("Reconnecting…");
  await sees("Answered");
  expect(await button("Allow").count()).toBe(0);
});

test("useChat does not call an approval request denied while its stop has not arrived", async () => {
  const { page, line, button, sees, hold } = await open("use-chat");
  await hold(240);
  line.cut();
  await button("Stop").click();
  await sees("not confirmed");
  expect(await page.getByText("output-denied").count()).toBe(0);
  line.mend();
  await sees("output-denied");
});
