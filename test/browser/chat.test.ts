import { readFile } from "node:fs/promises";
import type { Browser, BrowserContextOptions } from "playwright-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { type Stack, startStack } from "../../scripts/demo/stack.ts";
import { launchBrowser, newPage } from "../support/browser.ts";
import { axeViolations } from "../support/console.ts";
import { readReply, send } from "../support/request.ts";
import { attachRun } from "../support/run.ts";

let stack: Stack;
let browser: Browser;

beforeAll(async () => {
  stack = await startStack({ port: 0 });
  browser = await launchBrowser();
});

afterAll(async () => {
  await browser?.close();
  await stack?.stop();
});

async function timesRefunded(amount: number): Promise<number> {
  const { body } = await readReply(await send("GET", `${stack.backendUrl}/orders`));
  return body.orders[0].refunds.filter((refund) => refund === amount).length;
}

async function openChat(options?: BrowserContextOptions) {
  const page = await newPage(browser, options);
  await page.goto(stack.url);
  const status = (text: string) => page.getByRole("status").getByText(text, { exact: true });
  await status("Connected").waitFor();
  const log = page.getByRole("log");
  return {
    page,
    log,
    status,
    card: page.getByRole("region", { name: /^Allow/ }),
    button: (name: string) => page.getByRole("button", { name }),
    sees: (text: string) => log.getByText(text).first().waitFor(),
    async say(text: string) {
      await page.getByRole("textbox", { name: "Message" }).fill(text);
      await page.keyboard.press("Enter");
    },
  };
}

async function openConsole(account: string, path: string) {
  const page = await newPage(browser);
  await page.goto(stack.url + path);
  await page.getByRole("button", { name: "Sign in with a demo account" }).click();
  await page.getByText(account, { exact: true }).click();
  return page;
}

test("a small refund runs unasked", async () => {
  const { page, button, sees, card } = await openChat();
  await page.getByText("The model is scripted").waitFor();
  await button("Refund 5 on A-1").click();
  await sees("I refunded $5.00");
  expect(await card.count()).toBe(0);
  expect(await timesRefunded(5)).toBe(1);
});

test("a held refund shows its arguments and runs once when allowed, even by a double click", async () => {
  const { button, sees, card } = await openChat();
  await button("Refund 240 on A-1").click();
  await card.waitFor();
  expect(await card.locator("dt, dd").allTextContents()).toEqual([
    "orderId",
    '"A-1"',
    "amount",
    "240",
    "item",
    '"Office fit-out"',
    "total",
    "48000",
  ]);
  await card.getByRole("timer").getByText("2 days 23 h left").waitFor();
  expect(await timesRefunded(240)).toBe(0);

  await button("Allow").dblclick();
  await sees("Allowed, done");
  await sees("I refunded $240.00");
  expect(await timesRefunded(240)).toBe(1);
});

test("the keyboard alone can deny with a note, which the agent is told", async () => {
  const { page, say, sees, card } = await openChat();
  await say("Refund 241 on A-1");
  await card.waitFor();
  for (const _ of ["Allow", "Deny", "the note"]) await page.keyboard.press("Shift+Tab");
  await page.keyboard.type("needs a receipt");
  await page.keyboard.press("Enter");
  await sees("I did not run refund_order: a person denied this call: needs a receipt");
  expect(await timesRefunded(241)).toBe(0);
});

test("an edit is what runs, and a remembered answer frees smaller refunds until it is forgotten", async () => {
  const { page, say, sees, card, button } = await openChat();
  await say("Refund 244 on A-1");
  await button("Edit the arguments").click();
  await card.getByLabel("amount").fill("44");
  await card.getByLabel("Remember").selectOption("10m");
  expect(await axeViolations(page)).toEqual([]);
  await button("Allow as edited").click();
  await sees("Allowed as edited, done");
  await sees("which leaves");
  expect([await timesRefunded(244), await timesRefunded(44)]).toEqual([0, 1]);

  const remembered = page.getByRole("list", { name: "Remembered answers" });
  // Sooner than its periodic refresh would bring it.
  await remembered.waitFor({ timeout: 5000 });
  expect(await remembered.innerText()).toContain('refund_order {"orderId":"A-1","amount":44}');
  await say("Refund 33 on A-1");
  await sees("I refunded $33.00");
  const second = await page.context().newPage();
  await second.goto(page.url());
  await second.getByRole("button", { name: "Forget" }).waitFor();
  await button("Forget").dblclick();
  await remembered.waitFor({ state: "detached" });
  await second
    .getByRole("button", { name: "Forget" })
    .waitFor({ state: "detached", timeout: 5000 });
  expect(await page.getByRole("alert").allTextContents()).toEqual([]);
  await say("Refund 33 on A-1");
  await card.waitFor();
  expect(await timesRefunded(33)).toBe(1);
});

test("a refund of 2,000 runs once, after two managers have allowed it from the inbox", async () => {
  const { sees, card, button } = await openChat();
  await button("Refund 2,000 on A-1").click();
  await button("Allow").click();
  await sees("Waiting for others");
  const link = await card.getByRole("link").getAttribute("href");

  const first = await openConsole("Demo manager", "/console/");
  await first.getByRole("button", { name: "Allow" }).click();
  await card.getByText("demo-manager", { exact: true }).waitFor();
  expect(await timesRefunded(2000)).toBe(0);

  const second = await openConsole("Demo manager 2", link);
  await second.getByRole("button", { name: "Allow" }).click();
  await sees("I refunded $2,000.00");
  await first.getByRole("article").getByText("Released to run").waitFor();
  expect(await timesRefunded(2000)).toBe(1);

  await first.getByRole("link", { name: "Outcome" }).click();
  await expect
    .poll(() => first.getByRole("listitem").allInnerTexts(), { timeout: 10_000 })
    .toEqual(
      [
        /^Asked\s+for demo-support\s/,
        /^Approved\s+by demo-support\s/,
        /^Approved\s+by demo-manager\s/,
        /^Approved\s+by demo-manager-2\s/,
        /^Released\s/,
        /^Ran\s/,
      ].map((step) => expect.stringMatching(step)),
    );
});

test("an order's note talks the model into a mail, which is held", async () => {
  const { button, card, sees } = await openChat();
  await button("Look up A-3").click();
  expect(await card.innerText()).toMatch(/send_mail.*thief@example\.net/s);
  await button("Deny").click();
  await sees("I did not run send_mail");
});

test("a reload keeps the conversation and the open approval request, and later the outcome", async () => {
  const { page, say, sees, card, button } = await openChat();
  await say("Refund 242 on A-1");
  await card.waitFor();
  await page.reload();
  await sees("Refund 242 on A-1");
  await button("Allow").click();
  await sees("I refunded $242.00");
  await page.reload();
  await sees("Allowed, done");
  expect(await card.count()).toBe(0);
  expect(await timesRefunded(242)).toBe(1);
});

test("a lost connection is shown, and what was typed meanwhile is sent once it is back", async () => {
  const { page, log, say, sees, status } = await openChat();
  await say("Refund 1 on A-1");
  await sees("which leaves");
  await page.context().setOffline(true);
  await status("Reconnecting…").waitFor();
  await say("Refund 2 on A-1");
  await sees("Will be sent once connected");

  await page.context().setOffline(false);
  await sees("I refunded $2.00");
  expect(await log.getByText(/Refund \d on A-1/).count()).toBe(2);
  expect(await log.getByText("I refunded $1.00").count()).toBe(1);
  expect(await timesRefunded(2)).toBe(1);
});

test("Stop denies the held call, and New conversation starts empty", async () => {
  const { say, sees, card, button, log } = await openChat();
  await say("Refund 243 on A-1");
  await card.waitFor();
  await button("Stop").click();
  await sees("the run ended before this call was authorized");
  await sees("Stopped.");
  await button("New conversation").click();
  await button("Look up A-1").waitFor();
  expect(await log.textContent()).toBe("");
  expect(await timesRefunded(243)).toBe(0);
});

test("a double click on Send sends one message, and Back and the list lead to its conversation", async () => {
  const { page, sees, card, button, log } = await openChat();
  await page.getByRole("textbox", { name: "Message" }).fill("Refund 247 on A-1");
  await button("Send").dblclick({ delay: 100 });
  await card.waitFor();
  await button("Deny").click();
  await sees("I did not run refund_order: a person denied");
  expect(await log.getByText("Refund 247 on A-1").count()).toBe(1);

  await button("New conversation").click();
  await page.goBack();
  await sees("Refund 247 on A-1");
  await button("New conversation").click();
  const newest = page.getByRole("navigation", { name: "Earlier" }).getByRole("link").first();
  expect(await newest.textContent()).toBe("Refund 247 on A-1");
  expect(await axeViolations(page)).toEqual([]);
  await newest.click();
  await sees("I did not run refund_order");
});

test("another account has its own conversation and its own tools", async () => {
  const { page, say, sees, button } = await openChat();
  await say("Look up A-1");
  await sees("came to");
  await page.getByLabel("Account").selectOption("demo-member");
  await button("Refund 5 on A-1").click();
  await sees("This account may not refund");
});

test("hostile arguments stay text, hide nothing and fit a phone", async () => {
  const admin = [`${stack.url}/v1/admin/bundle`, { token: stack.adminToken }] as const;
  const bundle = parse(await (await send("GET", ...admin)).text());
  bundle.agents.assistant.attach = { secret: "BACKEND_KEY" };
  expect((await send("PUT", admin[0], { ...admin[1], body: bundle })).status).toBe(200);

  const { page, card, log, button, sees } = await openChat({
    viewport: { width: 360, height: 700 },
  });
  const { backendKey } = stack;
  const run = await attachRun(
    { url: stack.url, backendKey },
    {
      token: await stack.token("demo-support"),
      agent: "assistant",
      threadId: new URLSearchParams(new URL(page.url()).hash.slice(1)).get("thread"),
    },
  );
  const markup = "<img src=x onerror=alert(1)><script>alert(2)</script>";
  const long = `${"x".repeat(5000)}END`;
  const input = { orderId: "A-\u202e12\u200b", amount: 900, "amount ": "1", markup, long };
  await run.attempt("refund_order", input).ask();

  await card.waitFor();
  const text = await card.innerText();
  for (const shown of ['"A-U+202E12U+200B"', '"amount "', '"1"', markup, long]) {
    expect(text).toContain(shown);
  }
  expect(text).not.toMatch(/[\u202e\u200b]/);
  expect(await card.evaluate((box) => box.scrollWidth - box.clientWidth)).toBe(0);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);

  await card.getByRole("textbox").fill(markup);
  await button("Deny").click();
  await sees(`a person denied this call: ${markup}`);
  expect(await log.locator("img, script").count()).toBe(0);
});

describe("once deferAfter has passed", () => {
  async function publish(edit: (agent) => void) {
    const bundle = parse(await readFile("countersign.yaml", "utf8"));
    const agent = Object.assign(bundle.agents.assistant, { deferAfter: "0s" });
    agent.backend.url = `${stack.backendUrl}/chat`;
    edit(agent);
    const reply = await send("PUT", `${stack.url}/v1/admin/bundle`, {
      token: stack.adminToken,
      body: bundle,
    });
    expect(reply.status).toBe(200);
  }

  test("the turn ends, the card stays, and the resumed turn follows the two managers' answers", async () => {
    await publish(() => {});
    const { page, say, sees, card, button } = await openChat();
    await say("Refund 2100 on A-1");
    await sees("is waiting for approval");
    await button("Allow").click();
    await sees("Waiting for others");
    expect(await axeViolations(page)).toEqual([]);
    const [address, link] = [page.url(), await card.getByRole("link").getAttribute("href")];
    await page.goto("about:blank");

    for (const manager of ["Demo manager", "Demo manager 2"]) {
      const inbox = await openConsole(manager, link);
      await inbox.getByRole("button", { name: "Allow" }).click();
      await inbox
        .getByRole("article")
        .getByText(/You have allowed it|Released to run/)
        .first()
        .waitFor({ state: "attached" });
    }
    await expect.poll(() => timesRefunded(2100)).toBe(1);
    await page.goto(address);
    await sees("Allowed later");
    await sees("I refunded $2,100.00");
    expect(await card.count()).toBe(0);
  });

  test("an approved call whose backend is down says so, and can be withdrawn", async () => {
    await publish(() => {});
    const { page, say, sees, button } = await openChat();
    await say("Refund 251 on A-1");
    await sees("is waiting for approval");
    await publish((agent) => Object.assign(agent.backend, { url: `${stack.backendUrl}/gone` }));
    await button("Allow").click();
    await sees("Approved, waiting to run");
    await page.reload();
    await button("Withdraw").dblclick();
    await sees("a person denied this call");
    expect(await page.getByText("could not finish").count()).toBe(0);
    expect(await timesRefunded(251)).toBe(0);
  });
});
