import type { Page } from "playwright-core";
import { afterAll, beforeAll, expect, test } from "vitest";
import { generateKeys } from "../../src/cli/audit/keys.ts";
import { askForRefund, needs, officeBundle, onRefunds, refundWith } from "../support/approvals.ts";
import { auditEvent } from "../support/audit-event.ts";
import { storeEvents } from "../support/audit-log.ts";
import { axeViolations, type ConsoleSite, NARROW, startConsole } from "../support/console.ts";
import { newChat } from "../support/shop.ts";

const HOUR_MS = 3_600_000;
const NOW = Date.now();

/** `count` calls of a tool, one an hour. `answerOf` gives the nth's answer, if it was asked. */
function past(tool: string, count: number, waitedMs = 0, answerOf = (_: number) => "") {
  return Array.from({ length: count }, (_, n) => {
    const answer = answerOf(n);
    const event = (afterMs: number, fields: object) =>
      auditEvent("busy", `${tool}.${n}.${afterMs}`, {
        at: new Date(NOW - (n + 1) * HOUR_MS + afterMs).toISOString(),
        resource: { type: "tool", id: tool },
        toolCallId: `${tool}.${n}`,
        authorizationId: answer ? `auth_${tool}_${n}` : undefined,
        ...fields,
      });
    const ran = event(waitedMs + 50, { kind: "executed", code: "succeeded" });
    if (!answer) return [ran];
    const asked = event(0, { kind: "obligation", code: "requires-approval" });
    const by = { approverId: `manager-${n % 2}`, waitedMs };
    if (answer === "no") return [asked, event(waitedMs, { ...by, code: "denied_by_person" })];
    const code = answer === "edit" ? "edited" : undefined;
    return [asked, event(waitedMs, { ...by, kind: "approved", code }), ran];
  }).flat();
}

const BUSY = [
  ...past("lookup_order", 120),
  ...past("add_note", 40, 1200, () => "yes"),
  ...past("refund_order", 40, 42_000, (n) => ["", "yes", "", "no"][n % 4]),
  ...past("give_credit", 20, 9000, (n) => (n % 2 ? "yes" : "edit")),
  ...past("close_account", 3, 200_000, () => "yes"),
];

let site: ConsoleSite;
beforeAll(async () => {
  const tools = refundWith({ editable: true });
  const restrictions = [onRefunds("large", "input.amount > 1000.0", needs(["manager"], 2))];
  const bundle = officeBundle(
    { assistant: { tools }, observed: { mode: "observe" } },
    { restrictions },
  );
  bundle.roles.auditor = { permissions: [{ action: "read", resourceType: "audit" }] };
  site = await startConsole({ bundle, vars: { AUDIT_SIGNING_KEY: generateKeys().privateKey } });
  await storeEvents(site.gateway, BUSY);
});
afterAll(() => site.stop());

const open = (tenant: string, query = "", context?: object) =>
  site.open({ administrator: tenant }, `#/audit${query}`, context);
const events = (page: Page) => page.locator(".audit-events tbody tr");
const steps = (page: Page) => page.locator(".audit-steps li");
const texts = (locator) => async () =>
  (await locator.allInnerTexts()).map((text: string) => text.replace(/\s+/g, " ").trim());
const like = (...patterns: RegExp[]) => patterns.map((pattern) => expect.stringMatching(pattern));

async function expectSound(page: Page) {
  expect(await axeViolations(page)).toEqual([]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth)).toBe(0);
}

test("a call's story runs from its approval request, through an edit, to its result", async () => {
  const { chat, call, id, me, person } = await askForRefund(site.gateway, 3000);
  await (await person("early", "manager")).answer(id);
  await me.answer(id, { allow: true, input: { orderId: "A-1", amount: 2000 } });
  const { authorizationId } = await call.ask();
  await (await person("mia", "manager")).answer(authorizationId);
  await expect.poll(chat.story).toHaveLength(5);

  const page = await open(chat.who.tenant);
  await events(page).first().getByRole("link").click();
  await page.getByText("no result for this call yet").waitFor();
  await (await person("max", "manager")).answer(authorizationId);
  await call.ask();
  await call.report("done");

  await expect
    .poll(texts(steps(page)))
    .toEqual(
      like(
        /^Asked for user-1 .*large amount 3000/,
        /^Approved by early, and voided/,
        /^Edited by user-1 amount 2000/,
        /^Asked again/,
        /^Approved by mia/,
        /^Approved by max/,
        /^Released/,
        /^Ran/,
      ),
    );
  const [particulars] = await texts(page.getByLabel("Particulars"))();
  expect(particulars).toContain("Requester user-1 Approved by user-1 mia max Agent assistant");
  await expectSound(page);
  await page.setViewportSize(NARROW.viewport);
  await expectSound(page);
});

test("calls that share a toolCallId each have their own story, and a note stays text", async () => {
  const { chat, run, call, id, me } = await askForRefund(site.gateway, 240);
  for (const _ of [1, 2]) {
    const twin = run.attempt("refund_order", { amount: 5 }, { toolCallId: call.toolCallId });
    await twin.ask();
    await twin.report("done");
  }
  await me.answer(id, { allow: false, note: `<img src=x>\u202E${"w".repeat(200)}` });
  await expect.poll(chat.story).toHaveLength(6);

  const page = await open(chat.who.tenant, "", NARROW);
  await events(page).first().getByRole("link").click();
  await expect
    .poll(texts(steps(page)))
    .toEqual(like(/^Asked/, /^Denied by user-1 .*<img src=x>.*202E.*w{200}/));
  await expectSound(page);
  await page.goBack();
  await events(page).nth(1).getByRole("link").click();
  await expect.poll(texts(steps(page))).toEqual(like(/^Released .*amount 5/, /^Ran/));
});

test("what was only observed is marked, and is not told as if it had happened", async () => {
  const chat = await newChat(site.gateway, "observed");
  const run = await chat.attach();
  await run.attempt("refund_order", { amount: 240 }).ask();
  const forbidden = run.attempt("delete_customer", {});
  await forbidden.ask();
  await forbidden.report("done");
  await expect.poll(chat.story).toHaveLength(5);

  const page = await open(chat.who.tenant);
  await expect
    .poll(texts(page.locator(".audit-tools tbody tr")))
    .toEqual(
      like(/^refund_order Observed.*1 would ask/, /^delete_customer Observed.*1 would be ref/),
    );
  await events(page).filter({ hasText: "Would refuse Observed" }).getByRole("link").click();
  await expect
    .poll(texts(steps(page)))
    .toEqual(like(/^Would refuse Observed/, /^Released Observed/, /^Ran Observed/));
});

test("the figures single out the gate that is only ceremony", async () => {
  const page = await open("busy", "?period=month");
  await expect
    .poll(texts(page.locator(".audit-tools tbody tr")))
    .toEqual([
      "add_note Nearly always yes 40 100% 40 asked 100% 40 yes 1.2 s 90% within 1.2 s",
      "refund_order 40 50% 20 asked 50% 10 yes, 10 no 42 s 90% within 42 s",
      "give_credit 20 100% 20 asked 100% 20 yes, 10 edited 9.0 s 90% within 9.0 s",
      "close_account 3 100% 3 asked 100% 3 yes 3 min 90% within 3 min",
      "lookup_order 120 0% – –",
    ]);
  expect(await texts(page.locator(".audit-legend strong"))()).toEqual([
    "140",
    "73",
    "10",
    "0",
    "0",
  ]);

  const drawn = page.locator(".bars [data-outcome=unasked]");
  expect(await drawn.count()).toBeGreaterThan(4);
  await page.getByLabel("Ran unasked").uncheck();
  expect(await drawn.count()).toBe(0);
});

test("events come in pages, newest first, and filters are kept in the address", async () => {
  const page = await open("busy");
  await page.getByRole("link", { name: "lookup_order" }).first().click();
  const times: string[] = [];
  for (const rows of [50, 50, 20]) {
    const expected = new Date(NOW - (times.length + 1) * HOUR_MS + 50).toISOString();
    await events(page).first().locator(`time[datetime="${expected}"]`).waitFor();
    await expect.poll(texts(events(page))).toEqual(like(...Array(rows).fill(/lookup_order/)));
    times.push(...(await events(page).locator("time").allInnerTexts()));
    if (rows === 50) await page.getByRole("link", { name: "Older events" }).click();
  }
  expect(await page.getByRole("link", { name: "Older events" }).count()).toBe(0);

  await page.getByLabel("Tool or resource").fill("");
  await page.getByLabel("Kind").selectOption("denied");
  await page.getByLabel("Approver").fill(" manager-1 ");
  await page.keyboard.press("Enter");
  await page.reload();
  await expect.poll(texts(events(page))).toEqual(like(...Array(10).fill(/Denied.*by manager-1/)));
  await page.getByRole("link", { name: "Clear" }).click();
  await expect.poll(() => events(page).count()).toBe(50);
  expect(await page.getByLabel("Approver").inputValue()).toBe("");
});

test("dates are the reader's own, and the last one is included", async () => {
  const at = (time: string) => auditEvent("days", time, { at: `2026-01-${time}Z` });
  await storeEvents(
    site.gateway,
    ["01T14:59:59.999", "01T15:00:00.000", "03T14:59:59.999", "03T15:00:00.000"].map(at),
  );
  const page = await open("days", "", { timezoneId: "Asia/Tokyo", locale: "en-GB" });
  await page.getByLabel("Period").selectOption("dates");
  await page.getByLabel("Last day").fill("2026-01-03");
  await page.getByRole("alert").getByText("a last day that is not before it").waitFor();
  await page.getByLabel("First day").fill("2026-01-02");
  await expect
    .poll(texts(events(page).locator("time")))
    .toEqual(["3 Jan 2026, 23:59:59", "2 Jan 2026, 00:00:00"]);

  const { hash } = new URL(page.url());
  const elsewhere = { timezoneId: "America/Los_Angeles", locale: "en-GB" };
  const colleague = await site.open({ administrator: "busy" }, hash, elsewhere);
  await expect
    .poll(texts(events(colleague).locator("time")))
    .toEqual(["3 Jan 2026, 06:59:59", "1 Jan 2026, 07:00:00"]);
  expect(await colleague.getByLabel("Tenant").inputValue()).toBe("days");
  await colleague.getByText("those of Asia/Tokyo").waitFor();
  const stranger = await site.open({ sub: "user-1", tenant: "busy", roles: ["auditor"] }, hash);
  await stranger.getByText("This link is to another tenant’s log").waitFor();

  await page.getByLabel("Requester").fill("user-1");
  await page.getByRole("button", { name: "Filter" }).click();
  await page.getByLabel("First day").fill("2026-01-01");
  await expect.poll(() => events(page).count()).toBe(3);
  await page.goBack();
  await expect.poll(() => events(page).count()).toBe(2);
  expect(await page.getByLabel("First day").inputValue()).toBe("2026-01-02");
});

test("a refund is found by its audited fields, is shown as sealed or not, and leads back to its search", async () => {
  const refund = (id, orderId) =>
    auditEvent("finds", id, {
      toolCallId: id,
      input: { orderId, amount: 240 },
      at: new Date(Date.now() + 9).toISOString(),
    });
  await storeEvents(site.gateway, [refund("first", "A-17"), refund("other", "B-1")]);
  await site.gateway.seal();
  await storeEvents(site.gateway, [refund("second", "A-17")]);
  const page = await open("finds");
  await page.getByText("Sealed events: 2, the last at").waitFor();
  await page.getByLabel("Summary or fields hold").fill("a-17");
  await page.keyboard.press("Enter");
  await expect
    .poll(texts(events(page)))
    .toEqual([
      expect.stringContaining("Not sealed yet"),
      expect.not.stringContaining("Not sealed"),
    ]);
  expect(await events(page).last().innerText()).toContain('orderId "A-17", amount 240');

  await events(page).getByRole("link").first().click();
  await page.getByRole("link", { name: "All events" }).click();
  expect(await page.getByLabel("Summary or fields hold").inputValue()).toBe("a-17");
  await page.getByLabel("Tenant").fill("quiet");
  await page.keyboard.press("Enter");
  await page.getByText("No event is sealed yet.").waitFor();
  expect(page.url()).toContain("tenant=quiet");
});

test.for([
  ["wide", {}],
  ["narrow and dark", { ...NARROW, colorScheme: "dark" }],
] as const)("%s, axe finds nothing on an empty page or a full one", async ([, context]) => {
  const empty = await open("quiet", "", context);
  await empty.getByText("No tool calls in this period").waitFor();
  await empty.getByText("No events in this period").waitFor();
  await expectSound(empty);

  const full = await open("busy", "", context);
  await full.getByText("Show as a table").click();
  await events(full).first().waitFor();
  await expectSound(full);
});

test("a link to a call that is not there says so", async () => {
  const page = await open("busy", "/evt_none?toolCallId=none");
  expect(await page.locator(".empty h2").innerText()).toBe("This call was not found");
});

test("Refresh brings what has happened since", async () => {
  const page = await open("later");
  await page.getByText("No tool calls in this period").waitFor();
  await page.getByText("No events in this period").waitFor();
  await storeEvents(site.gateway, [auditEvent("later", "e1", { toolCallId: "call_1" })]);
  await page.getByRole("button", { name: "Refresh" }).click();
  await expect.poll(texts(events(page))).toEqual(like(/Refused refund_order/));
  await page.getByLabel("Refused by policy 1").waitFor();
});
