import type { Page } from "playwright-core";
import { afterAll, beforeAll, expect, test } from "vitest";
import { askForRefund, needs, officeBundle, onRefunds, refundWith } from "../support/approvals.ts";
import { axeViolations, type ConsoleSite, NARROW, startConsole } from "../support/console.ts";

let site: ConsoleSite;

beforeAll(async () => {
  const agents = { assistant: { tools: refundWith({ editable: true }) } };
  const restrictions = [
    onRefunds("large", "input.amount > 1000.0", needs(["manager"])),
    onRefunds("ceiling", "input.amount > 5000.0", { deny: "Too much." }),
  ];
  site = await startConsole({ bundle: officeBundle(agents, { restrictions }) });
});
afterAll(() => site?.stop());

const refund = (amount: number, fields?: object) =>
  askForRefund(site.gateway, amount, "assistant", fields);
const managerOf = ({ who }) => ({ tenant: who.tenant, sub: "manager-1", roles: ["manager"] });
const cards = (page: Page) => page.getByRole("article");
const button = (within, name: string) => within.getByRole("button", { name, exact: true });
const amounts = (page: Page) =>
  cards(page).locator("dt:has(:text-is('amount')) + dd").allTextContents();

test("an approval request arrives unasked, with all that an approver needs, by any device's clock", async () => {
  const { chat, run, me } = await refund(5);
  const page = await site.open(managerOf(chat), "#/inbox");
  await page.getByText("Nothing is waiting for you").waitFor();
  expect(await axeViolations(page)).toEqual([]);
  await page.clock.setSystemTime(Date.now() + 86_400_000);

  const facts = { total: 2400 };
  const held = await run.attempt("refund_order", { amount: 2000 }, { facts }).ask();
  await cards(page).waitFor();
  await me.answer(held.authorizationId);
  await page.getByText("Nobody yet").waitFor({ state: "detached" });

  expect((await cards(page).innerText()).replace(/\s+/g, " ")).toMatch(
    new RegExp(
      [
        "^Waiting for your answer [45]:\\d\\d left Allow refund_order\\?",
        "Arguments amount 2000 Facts, from the backend total 2400",
        "Asked by user-1, through assistant Asked at .+",
        "Held by authorize:assistant/refund_order large",
        "Needs user-1 1 other with the role manager Allowed by user-1 Deny Allow",
      ].join(" "),
    ),
  );
  expect(await axeViolations(page)).toEqual([]);
});

test("the keyboard alone can deny with a note, and keeps its place", async () => {
  const { chat, call, id } = await refund(2000);
  const page = await site.open(managerOf(chat), `#/inbox/${id}`);
  await cards(page).waitFor();
  await page.getByRole("link", { name: "All pending requests" }).focus();
  for (const _ of ["its link", "the note"]) await page.keyboard.press("Tab");
  await page.keyboard.type("needs a receipt");
  await page.keyboard.press("Enter");

  await page.getByText("Denied by you").waitFor();
  expect((await call.ask()).reason).toBe("a person denied this call: needs a receipt");
  expect(await page.locator(":focus").inputValue()).toBe("needs a receipt");
  expect(await axeViolations(page)).toEqual([]);
  await page.reload();
  await page.getByRole("heading", { name: "This request is closed" }).waitFor();
});

test("a link shows nothing to somebody who may not answer", async () => {
  const { chat, id } = await refund(2000);
  const page = await site.open({ ...managerOf(chat), roles: ["finance"] }, `#/inbox/${id}`);
  await page.getByRole("heading", { name: "This request is not in your inbox" }).waitFor();
  expect(await cards(page).count()).toBe(0);
});

test("the requester can edit, and a refused edit loses nothing", async () => {
  const { chat, call } = await refund(240);
  const page = await site.open(chat.who, "#/inbox", NARROW);
  await button(page, "Edit the arguments").click();
  for (const [typed, problem] of [
    ["1,20", '"amount"'],
    ["9000", "Too much."],
  ]) {
    await page.getByLabel("amount").fill(typed);
    await button(page, "Allow as edited").click();
    await page.getByRole("alert").getByText(problem).waitFor();
    expect(await page.getByLabel("amount").inputValue()).toBe(typed);
    expect((await call.ask()).status).toBe("parked");
  }
  expect(await axeViolations(page)).toEqual([]);

  await page.getByLabel("amount").fill("120");
  await button(page, "Allow as edited").click();
  await page.getByText("Edited, not yet released").waitFor();
  expect(await amounts(page)).toEqual(["120"]);
  expect(await call.ask()).toMatchObject({ status: "allowed", input: { amount: 120 } });
});

test("an approval request that somebody else settles keeps its place, so no click lands on the next", async () => {
  const { chat, run, id, me } = await refund(2001);
  await run.attempt("refund_order", { amount: 2002 }).ask();
  const page = await site.open(managerOf(chat), "#/inbox", NARROW);
  const [first, second] = [cards(page).first(), cards(page).nth(1)];
  await second.waitFor();
  const place = await button(second, "Allow").boundingBox();

  await me.answer(id, { allow: false });
  await first.getByText("Denied by user-1").waitFor();
  expect(await button(second, "Allow").boundingBox()).toEqual(place);
  expect(await button(first, "Allow").isDisabled()).toBe(true);

  await button(page, "Clear 1 closed").click();
  expect(await amounts(page)).toEqual(["2002"]);
});

test("a long inbox comes in pages, oldest first", async () => {
  const { chat, run } = await refund(2000);
  const asked = Array.from({ length: 23 }, (_, index) => String(2000 + index));
  for (const amount of asked.slice(1)) await run.attempt("refund_order", { amount: +amount }).ask();
  const page = await site.open(managerOf(chat), "#/inbox");
  await page.getByText("20 open on this page").waitFor();
  expect(await amounts(page)).toEqual(asked.slice(0, 20));

  await page.getByRole("link", { name: "Later requests" }).click();
  await page.getByText("3 open on this page").waitFor();
  expect(await amounts(page)).toEqual(asked.slice(20));
  await page.getByRole("link", { name: "Back to the first page" }).click();
  await page.getByText("20 open on this page").waitFor();
});

test("a gateway out of reach is said to be, and the inbox recovers by itself", async () => {
  const { chat, run } = await refund(2000);
  const page = await site.open(managerOf(chat), "#/inbox");
  await cards(page).waitFor();
  await page.route("**/v1/approvals?*", (route) => route.abort());
  await page.getByRole("alert").getByText("could not reach the gateway").waitFor();

  await page.unrouteAll();
  await run.attempt("refund_order", { amount: 2001 }).ask();
  await cards(page).nth(1).waitFor();
  expect(await page.getByRole("alert").count()).toBe(0);
});

test("a model's text stays text, hides nothing and fits a phone, also while it is edited", async () => {
  const markup = "<img src=x onerror=alert(1)>";
  const long = `${"x".repeat(20_000)}END`;
  const input = { orderId: "A-\u202e12\u200b", amount: 900, markup, long };
  const { chat, call } = await refund(900, { input, facts: { "own\u00ader": markup } });
  const page = await site.open(chat.who, "#/inbox", NARROW);
  const text = await cards(page).innerText();
  for (const shown of ['"A-U+202E12U+200B"', '"ownU+00ADer"', markup, long]) {
    expect(text).toContain(shown);
  }
  expect(await cards(page).locator("img").count()).toBe(0);

  await button(page, "Edit the arguments").click();
  expect(await page.getByLabel("orderId").inputValue()).toBe('"A-\\u202e12\\u200b"');
  const overflowOf = (box) =>
    box.scrollWidth - box.clientWidth + box.scrollHeight - box.clientHeight;
  expect(await cards(page).evaluate(overflowOf)).toBe(0);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(375);

  await page.getByLabel("amount").fill("90");
  await button(page, "Allow as edited").click();
  expect((await call.ask(10)).input).toEqual({ ...input, amount: 90 });
});
