import type { Page } from "playwright-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { askForRefund, needs, officeBundle, onRefunds, refundWith } from "../support/approvals.ts";
import { axeViolations, type ConsoleSite, startConsole } from "../support/console.ts";

const PHONE = { viewport: { width: 390, height: 720 } };

let site: ConsoleSite;
beforeAll(async () => {
  const summary = '"Refund " + string(input.amount) + " on " + input.orderId';
  const tools = refundWith({ authorize: false, editable: "anyone", summary });
  const restrictions = [onRefunds("large", "input.amount > 1000.0", needs(["manager"], 2))];
  const bundle = officeBundle(
    { assistant: { tools, deferAfter: "0s", authorizeTimeout: "72h" } },
    { restrictions },
  );
  bundle.roles.manager = { permissions: [{ action: "read", resourceType: "audit" }] };
  site = await startConsole({ bundle });
});
afterAll(() => site?.stop());

const cards = (page: Page) => page.getByRole("article");
const button = (within, name: string) => within.getByRole("button", { name, exact: true });
const amountIn = (card) => card.locator("dt:has(:text-is('amount')) + dd");
const amounts = (page: Page) => amountIn(cards(page)).allTextContents();

/** So many requests, for 2000 and up, and a manager whose role comes from their membership. */
async function busyOffice(count: number) {
  const asked = await askForRefund(site.gateway, 2000, "assistant", { canDefer: true });
  const { tenant } = asked.chat.who;
  const ask = async (amount) =>
    (await asked.run.attempt("refund_order", { orderId: "A-1", amount }, { canDefer: true }).ask())
      .authorizationId;
  const ids = [asked.id];
  while (ids.length < count) ids.push(await ask(2000 + ids.length));
  await site.gateway.setMember(tenant, "m1", ["manager"]);
  async function open(context?) {
    const page = await site.open({ tenant, sub: "m1" }, "#/inbox", context);
    await cards(page).first().waitFor();
    return page;
  }
  return { ...asked, tenant, ids, ask, open, manager: await asked.person("m1") };
}

describe.for([
  ["wide", undefined],
  ["narrow", PHONE],
])("on a %s screen", ([, screen]) => {
  test("what needs the reader comes first and is counted, however many they have allowed", async () => {
    const { ids, manager, ask, open } = await busyOffice(31);
    for (const id of ids.slice(0, 30)) await manager.answer(id);
    const page = await open(screen);
    await page.getByText("1 needs you").waitFor();
    expect((await amounts(page)).slice(0, 2)).toEqual(["2030", "2000"]);
    expect(await cards(page).first().innerText()).toContain("Refund 2030 on A-1");
    expect(await axeViolations(page)).toEqual([]);

    await ask(3000);
    await page.getByText("2 need you").waitFor();
    expect((await amounts(page)).slice(0, 3)).toEqual(["2030", "3000", "2000"]);
  });

  test("an approver edits, and the requester is shown by whom", async () => {
    const { chat, open } = await busyOffice(1);
    const page = await open(screen);
    await button(page, "Edit the arguments").click();
    await page.getByLabel("amount").fill("900");
    await page.getByText("voids the other approvals").waitFor();
    expect(await axeViolations(page)).toEqual([]);
    await button(page, "Allow as edited").click();
    await page.getByText("Replaced").waitFor();

    const own = await site.open(chat.who, "#/inbox", screen);
    await own.getByText("Arguments, as edited by m1").waitFor();
    expect(await amounts(own)).toEqual(["900"]);
    await button(own, "Allow").click();
    await own.getByText("Edited, waiting to run").waitFor();
  });

  test("Back from a request's own page finds the note and the place", async () => {
    const page = await (await busyOffice(8)).open(screen);
    const card = cards(page).nth(5);
    await card.getByRole("textbox").fill("ask for a receipt");
    const link = card.getByRole("link");
    await link.scrollIntoViewIfNeeded();
    const place = await link.boundingBox();
    await link.click();
    await page.getByRole("link", { name: "All pending requests" }).waitFor();
    await expect.poll(() => amounts(page)).toEqual(["2005"]);
    await page.goBack();
    await expect.poll(() => link.boundingBox()).toEqual(place);
    expect(await card.getByRole("textbox").inputValue()).toBe("ask for a receipt");
  });
});

test("on a phone, the keyboard reaches each Allow with that call's amount in view, just above it", async () => {
  const page = await (await busyOffice(3)).open(PHONE);
  for (const card of await cards(page).all()) {
    const allow = button(card, "Allow");
    while (!(await allow.evaluate((it) => it === document.activeElement)))
      await page.keyboard.press("Tab");
    const [amount, place] = [await amountIn(card).boundingBox(), await allow.boundingBox()];
    expect(amount.y).toBeGreaterThan(Math.max(0, place.y - 200));
    expect(place.y + place.height).toBeLessThanOrEqual(720);
  }
});

test("nothing moves under the pointer: not on return to the tab, for a newcomer or for a pause", async () => {
  const { tenant, ids, manager, me, ask, open } = await busyOffice(3);
  await manager.answer(ids[2]);
  const page = await open();
  await page.evaluate(() => document.documentElement.style.setProperty("overflow-anchor", "none"));
  const places = async () =>
    Promise.all([0, 1, 2].map((n) => button(cards(page).nth(n), "Allow").boundingBox()));
  await button(cards(page).nth(1), "Allow").hover();
  const before = await places();

  await me.answer(ids[0], { allow: false });
  await page.getByText("Denied by user-1").waitFor();
  await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  const body = { reason: "an incident", tenantId: tenant, tool: "refund_order" };
  await ask(3000);
  await site.gateway.request("PUT", `/v1/admin/pauses/${tenant}`, {
    token: site.gateway.adminToken,
    body,
  });
  await cards(page).nth(3).getByText("Paused (an incident)").waitFor();
  expect(await places()).toEqual(before);
  expect(await amounts(page)).toEqual(["2000", "2001", "2002", "3000"]);

  await button(page, "Show what needs you").click();
  expect(await amounts(page)).toEqual(["2001", "3000", "2002"]);
});

test("a card keeps its size once its reader has allowed it", async () => {
  const page = await (await busyOffice(2)).open();
  const next = button(cards(page).nth(1), "Allow");
  const place = await next.boundingBox();
  await button(cards(page).first(), "Allow").click();
  await page.getByText("Waiting for others").waitFor();
  expect(await next.boundingBox()).toEqual(place);
});

test("Enter in an empty note does nothing", async () => {
  const page = await (await busyOffice(1)).open();
  const answers = [];
  page.on(
    "request",
    (request) => request.method() === "POST" && answers.push(request.postDataJSON()),
  );
  for (const note of ["", "  ", "no receipt"]) {
    await page.getByRole("textbox").fill(note);
    await page.keyboard.press("Enter");
  }
  await page.getByText("Denied by you").waitFor();
  expect(answers).toEqual([{ allow: false, note: "no receipt" }]);
});

test("somebody who loses the role is told so, and can answer again if it comes back", async () => {
  const { tenant, open } = await busyOffice(1);
  const page = await open();
  await site.gateway.setMember(tenant, "m1", []);
  await page.getByText("You may no longer answer").waitFor();
  expect(await button(page, "Allow").isDisabled()).toBe(true);
  await site.gateway.setMember(tenant, "m1", ["manager"]);
  await page.getByText("Waiting for your answer").waitFor();
});

test("Outcome leads to that call", async () => {
  const page = await (await busyOffice(2)).open();
  await button(cards(page).nth(1), "Deny").click();
  await page.getByRole("link", { name: "Outcome" }).click();
  await page.getByRole("heading", { name: "One call" }).waitFor();
  await page.getByText("Refund 2001 on A-1").waitFor();
  expect(await axeViolations(page)).toEqual([]);
  await page.goBack();
  await page.getByRole("heading", { name: "Inbox" }).waitFor();
});

test("after 83 s in which no request got a reply, the inbox is current within 5 s", async () => {
  const { ask, open } = await busyOffice(1);
  const page = await open();
  await page.clock.install();
  await page.reload();
  await cards(page).waitFor();
  let isDown = true;
  await page.route("**/v1/**", (route) => (isDown ? undefined : route.continue()));
  await page.clock.pauseAt(Date.now() + 60_000);
  for (let second = 0; second < 83; second++) await page.clock.runFor(1000);
  await page.getByText("Last seen waiting").waitFor();
  await ask(3000);

  isDown = false;
  const reply = page.waitForResponse(/approvals/);
  for (let tenth = 0; tenth < 50; tenth++) await page.clock.runFor(100);
  await reply;
  await expect.poll(() => amounts(page)).toEqual(["2000", "3000"]);
});
