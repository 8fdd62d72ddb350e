import { afterAll, beforeAll, expect, test } from "vitest";
import { askForRefund, officeBundle } from "../support/approvals.ts";
import { axeViolations, type ConsoleSite, NARROW, startConsole } from "../support/console.ts";
import { loseRefund } from "../support/lost-call.ts";

let site: ConsoleSite;
beforeAll(async () => {
  site = await startConsole({
    bundle: officeBundle({ assistant: { deferAfter: "0s", authorizeTimeout: "72h" } }, {}),
  });
});
afterAll(() => site?.stop());

const deferRefund = () => askForRefund(site.gateway, 240, undefined, { canDefer: true });

test("the inbox shows a deferred request's days, and lets an approved one be denied until it runs", async () => {
  const { chat } = await deferRefund();
  const page = await site.open(chat.who, "#/inbox");
  await page.getByText("Waiting for your answer (deferred)").waitFor();
  await page.getByRole("timer").getByText("2 days 23 h left").waitFor();
  await page.getByRole("button", { name: "Allow" }).click();
  await page.getByText("Approved, waiting to run").waitFor();
  expect(await axeViolations(page)).toEqual([]);

  await page.context().setOffline(true);
  await page.getByRole("button", { name: "Deny it instead" }).click();
  await page.getByText("Not confirmed").waitFor();
  await page.context().setOffline(false);
  await page.getByRole("button", { name: "Deny again" }).dblclick();
  await page.getByText("Denied by you").waitFor();
});

test("a repeat is marked as one, and a claimed call's timeline spans its runs", async () => {
  const { chat, call, id, me, reply } = await deferRefund();
  await me.answer(id);
  const again = async () =>
    (await chat.attach()).attempt(call.tool, call.input, { canDefer: true });
  const claim = await again();
  await claim.ask();
  await claim.report("paid");
  await (await again()).ask();

  const inbox = await site.open(chat.who, "#/inbox", NARROW);
  await inbox.getByText("already run, and succeeded").getByText(reply.callId).waitFor();
  expect(await axeViolations(inbox)).toEqual([]);

  await expect.poll(chat.story).toContain("executed:succeeded");
  const audit = await site.open({ administrator: chat.who.tenant }, "#/audit?kind=executed");
  await audit
    .getByRole("table", { name: "Events" })
    .getByRole("link", { name: /refund_order/ })
    .click();
  await expect
    .poll(() => audit.locator(".audit-steps .badge").allTextContents())
    .toEqual(["Asked", "Approved", "Released", "Ran"]);
});

test("the audit page lists an unknown outcome until it is recorded, and claims nothing while offline", async () => {
  const { chat, callId, tenant } = await loseRefund(site.gateway);
  const page = await site.open({ administrator: tenant }, "#/audit", NARROW);
  const form = page.getByRole("form", { name: callId });
  await form.getByLabel("Outcome").selectOption("It did not run");
  expect(await axeViolations(page)).toEqual([]);

  await page.route("**/outcome", (route) => route.abort());
  await form.getByRole("button", { name: "Record" }).click();
  await form.getByText("Could not confirm that it was recorded").waitFor();
  await page.unroute("**/outcome");
  await form.getByRole("button", { name: "Record" }).dblclick();
  await form.waitFor({ state: "detached" });
  await expect
    .poll(async () => (await chat.story()).filter((it) => it.startsWith("executed")))
    .toEqual(["executed:not_run"]);
});
