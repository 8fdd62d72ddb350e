import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { attach } from "countersign/guard";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { buildSite } from "../../scripts/lib/pages.ts";
import { officeBundle, onRefunds, refundWith } from "../support/approvals.ts";
import { launchBrowser, newPage } from "../support/browser.ts";
import { axeViolations, NARROW } from "../support/console.ts";
import { startGateway } from "../support/gateway.ts";
import { serve } from "../support/mcp.ts";

let assets, gateway, browser;

beforeAll(async () => {
  assets = await mkdtemp(join(tmpdir(), "countersign-elements-"));
  await buildSite("src/elements", assets);
  const restrictions = [onRefunds("ceiling", "input.amount > 5000.0", { deny: "Too much." })];
  const bundle = officeBundle(
    { assistant: { tools: refundWith({ editable: true }) } },
    { restrictions },
  );
  gateway = await startGateway({ bundle, assets });
  browser = await launchBrowser();
});

afterAll(async () => {
  await browser?.close();
  await gateway?.stop();
  await rm(assets, { recursive: true, force: true });
});

/** A page of another origin, whose own styles would hide every button. */
async function openPage(markup: (token: string, threadId: string) => string) {
  const [token, threadId] = [await gateway.token({ roles: ["support"] }), crypto.randomUUID()];
  const script = await readFile(join(assets, "elements.js"));
  const site = await serve((request, response) => {
    const isScript = request.url === "/elements.js";
    response.setHeader("Content-Type", `text/${isScript ? "javascript" : "html"}; charset=utf-8`);
    response.end(
      isScript
        ? script
        : `<!doctype html><html lang="en"><title>Shop</title>
      <style>button { display: none } countersign-approvals { --accent: rgb(80, 0, 80) }</style>
      <main><h1>Shop</h1>${markup(token, threadId)}</main><script src="/elements.js"></script>`,
    );
  });
  onTestFinished(site.stop);
  const page = await newPage(browser, NARROW);
  await page.goto(site.url);

  const { url, backendKey: key } = gateway;
  const run = await attach({ url, key, agent: "assistant", token, threadId });
  onTestFinished(run.end);
  await run.discover(["refund_order"]);
  const refunds = [];
  const refund = (orderId: string) =>
    run
      .call(
        { tool: "refund_order", toolCallId: orderId, input: { orderId, amount: 240 } },
        (input) => refunds.push(input),
      )
      .catch((error) => error.code);
  const button = (name: string) => page.getByRole("button", { name });
  return { page, refund, refunds, button, card: page.getByRole("region", { name: /^Allow/ }) };
}

const withAttributes = (token, threadId) =>
  `<countersign-approvals url="${gateway.url}" agent="assistant" thread-id="${threadId}" token="${token}"></countersign-approvals>`;

test("one script tag shows a themed, accessible card, whose Allow runs the call once", async () => {
  const { page, refund, refunds, button, card } = await openPage(withAttributes);
  const orderId = "<img src=x onerror=alert(1)>";
  const held = refund(orderId);
  expect(await card.textContent()).toContain(orderId);
  expect(await axeViolations(page)).toEqual([]);
  const colour = await button("Allow").evaluate((it) => getComputedStyle(it).backgroundColor);
  expect(colour).toBe("rgb(80, 0, 80)");

  await button("Allow").dblclick();
  await held;
  expect(refunds).toEqual([{ orderId, amount: 240 }]);
  await page.getByRole("status").getByText("refund_order was allowed.").waitFor();
});

test("properties that were set before the script loaded work, and a refusal has one full stop", async () => {
  const { page, refund, button } = await openPage(
    (token, threadId) => `<countersign-approvals></countersign-approvals><script>
      Object.assign(document.querySelector("countersign-approvals"),
        { url: "${gateway.url}", agent: "assistant", threadId: "${threadId}", token: async () => "${token}" })</script>`,
  );
  const held = refund("A-1");
  await button("Edit the arguments").click();
  await page.getByRole("textbox", { name: "amount" }).fill("6000");
  await button("Allow as edited").click();
  expect(await page.getByRole("alert").textContent()).toMatch(/Too much\.$/);
  await button("Deny").click();
  expect(await held).toBe("denied_by_person");
});

test("it says when it is offline, and shows another user nothing", async () => {
  const { page, refund, card } = await openPage(withAttributes);
  void refund("A-1");
  await card.waitFor();
  await page.context().setOffline(true);
  await page.getByRole("alert").getByText("out of date: this device is offline.").waitFor();
  await page.context().setOffline(false);
  await page.getByRole("alert").waitFor({ state: "detached" });

  const other = await gateway.token({ sub: "user-2", roles: ["support"] });
  await page
    .locator("countersign-approvals")
    .evaluate((it, token) => it.setAttribute("token", token), other);
  await card.waitFor({ state: "detached" });
});

test("a renewed token keeps the connection, and the same user's token for another tenant does not", async () => {
  const { page, refund, card, button } = await openPage(withAttributes);
  void refund("A-1");
  await button("Edit the arguments").click();
  async function signIn(claims) {
    const token = await gateway.token({ roles: ["support"], ...claims });
    const element = page.locator("countersign-approvals");
    await element.evaluate((it, value) => it.setAttribute("token", value), token);
  }
  await signIn({ jti: "renewed" });
  await page.waitForTimeout(1000);
  expect(await button("Allow as edited").count()).toBe(1);

  await signIn({ tenant: "globex" });
  await card.waitFor({ state: "detached", timeout: 10_000 });
});
