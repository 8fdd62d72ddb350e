import type { Page } from "playwright-core";
import { afterAll, beforeAll, expect, test } from "vitest";
import { askForRefund, needs, officeBundle, onRefunds, refundWith } from "../support/approvals.ts";
import { auditEvent } from "../support/audit-event.ts";
import { storeEvents } from "../support/audit-log.ts";
import { axeViolations, type ConsoleSite, NARROW, startConsole } from "../support/console.ts";

let site: ConsoleSite;

beforeAll(async () => {
  const agents = {
    assistant: { tools: refundWith({ editable: true }) },
    hasty: { authorizeTimeout: "1s" },
  };
  const restrictions = [onRefunds("large", "input.amount > 1000.0", needs(["manager"]))];
  site = await startConsole({ bundle: officeBundle(agents, { restrictions }) });
});
afterAll(() => site?.stop());

const refund = (amount: number, agent?: string) => askForRefund(site.gateway, amount, agent);
const managerOf = ({ who }) => ({ tenant: who.tenant, sub: "manager-1", roles: ["manager"] });
const card = (page: Page) => page.getByRole("article").first();
const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
const liveButtons = (page: Page) => card(page).getByRole("button", { disabled: false }).count();
const SOON = { timeout: 10_000 };
const expectHeader = (page: Page, text: string) =>
  expect.poll(() => card(page).getByRole("status").textContent(), SOON).toBe(text);
const expectAlert = (page: Page, text: string) =>
  expect.poll(() => card(page).getByRole("alert").allTextContents(), SOON).toEqual([text]);
const admin = (method: string, tenant: string, path: string, body: object) =>
  site.gateway.request(method, `/v1/admin/tenants/${tenant}${path}`, {
    token: site.gateway.adminToken,
    body,
  });

/** Fails every read, and does to each change what `fate` says. */
async function cutLine(page: Page, fate: "request lost" | "reply lost" | "accepted") {
  await page.route("**/v1/**", async (route) => {
    if (route.request().method() === "GET" || fate === "request lost") return route.abort();
    const response = await route.fetch();
    return fate === "accepted" ? route.fulfill({ response }) : route.abort();
  });
}

async function openCard(visitor, context?: object): Promise<Page> {
  const page = await site.open(visitor, "#/inbox", context);
  await card(page).waitFor();
  return page;
}

async function allowAsManager(context?: object) {
  const asked = await refund(2000);
  const page = await openCard(managerOf(asked.chat), context);
  await button(page, "Allow").click();
  await expectHeader(page, "Waiting for others");
  return { ...asked, page };
}

const UNCONFIRMED = "Could not confirm your answer: could not reach the gateway.";

test("an answer whose reply is lost is unconfirmed, until the gateway says what happened", async () => {
  const { chat, call } = await refund(240);
  const page = await openCard(chat.who);
  await cutLine(page, "reply lost");
  await button(page, "Allow").click();
  await expectAlert(page, UNCONFIRMED);
  expect((await call.ask()).status).toBe("allowed");
  expect(await axeViolations(page)).toEqual([]);

  // The conflict that a second try meets may be with the first.
  await page.route("**/v1/approvals/auth_*", (route) => route.continue());
  await Promise.all([page.waitForResponse(/auth_/), button(page, "Allow").click()]);
  await expect.poll(() => button(page, "Allow").isEnabled()).toBe(true);
  await expectAlert(page, UNCONFIRMED);

  await page.unrouteAll();
  await expectHeader(page, "Released to run");
  expect(await card(page).getByRole("alert").count()).toBe(0);
});

test("an answer that never arrived can be given again", async () => {
  const { chat } = await refund(2000);
  const page = await openCard(managerOf(chat));
  await cutLine(page, "request lost");
  await button(page, "Allow").click();
  await expectAlert(page, UNCONFIRMED);
  await page.unrouteAll();
  await expectAlert(page, "The gateway shows no such answer yet. Answer again.");
  await button(page, "Allow").click();
  await expectHeader(page, "Waiting for others");
  expect(await card(page).getByRole("alert").count()).toBe(0);
});

test("an accepted answer stays answered while polls fail", async () => {
  const { chat } = await refund(2000);
  const page = await openCard(managerOf(chat));
  await cutLine(page, "accepted");
  await button(page, "Allow").click();
  await page.getByRole("alert").getByText("could not reach the gateway").waitFor();
  await expectHeader(page, "Answered. You said yes");
  expect(await liveButtons(page)).toBe(0);

  await page.unrouteAll();
  await expectHeader(page, "Waiting for others");
  expect(await button(page, "Allow").isDisabled()).toBe(true);
  await button(page, "Deny").click();
  await expectHeader(page, "Denied by you");
});

test("one manager's yes is followed by who denied the call, and the card keeps its size", async () => {
  const { page, id, person } = await allowAsManager(NARROW);
  const size = await card(page).boundingBox();
  const other = `auth0|${"5f".repeat(20)}`;
  await (await person(other, "manager")).answer(id, { allow: false });
  await expectHeader(page, `Denied by ${other}`);
  expect(await card(page).boundingBox()).toEqual(size);
  expect(await axeViolations(page)).toEqual([]);
});

test("an edited call links to its replacement", async () => {
  const { page, id, me } = await allowAsManager();
  await me.answer(id, { allow: true, input: { orderId: "A-1", amount: 3000 } });
  await expectHeader(page, "Replaced");
  await card(page).getByRole("link", { name: "Open the new request" }).click();
  await page.getByRole("link", { name: "All pending requests" }).waitFor();
  await expectHeader(page, "Waiting for your answer");
  expect(await card(page).innerText()).toContain("3000");
});

test("a link to a closed approval request says how it ended", async () => {
  const { chat, id } = await refund(2000, "hasty");
  const page = await site.open(managerOf(chat), "#/health");
  await expect.poll(async () => (await chat.story()).at(-1), SOON).toContain("denied");
  await page.goto(`${site.gateway.url}/console/#/inbox/${id}`);
  await page.getByRole("heading", { name: "This request is closed" }).waitFor();
  await page.getByText("Expired", { exact: true }).waitFor(SOON);
});

test("a call that the policy refuses after every yes is shown and charted as refused", async () => {
  const { page, chat, call, id, me } = await allowAsManager();
  const { tenant } = chat.who;
  await me.answer(id);
  await expectHeader(page, "Approved, not yet released");
  const restrictions = [onRefunds("freeze", "true", { deny: "No refunds today." })];
  await admin("PUT", tenant, "/policy", { restrictions });
  expect((await call.ask()).code).toBe("restricted");
  await expectHeader(page, "Refused by policy");

  await expect.poll(async () => (await chat.story()).at(-1), SOON).toContain("denied");
  const audit = await site.open({ administrator: tenant }, "#/audit");
  await audit.getByRole("checkbox", { name: /^Refused.* 1$/ }).waitFor();
  await audit.getByRole("checkbox", { name: /^Approved 0$/ }).waitFor();
  await audit
    .getByRole("row", { name: /^refund_order 1 1 refused 100% 1 asked 100% 1 yes/ })
    .waitFor();
});

test("the audit log tells a remembered answer from a change of policy", async () => {
  const grant = { kind: "policy_changed", resource: { type: "grant", id: "grant_1" } };
  await storeEvents(site.gateway, [
    auditEvent("grants", "e1", { ...grant, action: "create", conversationId: "c" }),
    auditEvent("grants", "e2", { ...grant, action: "revoke", conversationId: "c" }),
  ]);
  const page = await site.open({ administrator: "grants" }, "#/audit");
  const rows = page.getByRole("row", { name: /grant_1/ });
  await rows.first().waitFor();
  expect((await rows.locator(".badge").allTextContents()).sort()).toEqual([
    "Answer remembered",
    "Answer revoked",
  ]);
});

test("a member who is changed on the second page is listed with the new roles", async () => {
  for (let n = 10; n < 37; n++) await admin("PUT", "big", `/members/p${n}`, { roles: ["finance"] });
  const page = await site.open({ administrator: "big" }, "#/policy/members");
  await button(page, "Show more members").click();
  await page.getByRole("link", { name: "p36" }).click();
  await page.getByLabel("manager").check();
  await button(page, "Save").click();
  await page.getByText("Saved in version").waitFor();
  await page.getByRole("link", { name: "All members" }).click();
  const roles = page.getByRole("row", { name: /p36/ }).locator(".badge");
  await expect.poll(() => roles.allTextContents(), SOON).toEqual(["finance", "manager"]);
});

test("a change whose reply is lost is not said to be unsaved", async () => {
  const page = await site.open({ administrator: "lossy" }, "#/policy/members/sam");
  await page.getByLabel("manager").check();
  await cutLine(page, "reply lost");
  await button(page, "Add member").click();
  await page.getByText("Could not confirm the change").waitFor(SOON);
  expect(await page.getByText("Not saved yet").count()).toBe(0);
});

test("the time left counts down", async () => {
  const page = await openCard((await refund(240)).chat.who);
  const timeLeft = () => card(page).getByRole("timer").textContent();
  const first = await timeLeft();
  expect(first).toMatch(/^\d:\d\d left$/);
  await expect.poll(timeLeft).not.toBe(first);
});
