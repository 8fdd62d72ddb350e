import { randomUUID } from "node:crypto";
import type { Page } from "playwright-core";
import { afterAll, beforeAll, expect, test } from "vitest";
import { axeViolations, type ConsoleSite, NARROW, startConsole } from "../support/console.ts";
import { shopBundle } from "../support/shop.ts";

const may = (...grants: string[]) => ({
  permissions: grants.map((grant) => {
    const [action, resourceType] = grant.split(" ");
    return { action, resourceType };
  }),
});
const base = shopBundle();
const bundle = {
  ...base,
  roles: {
    ...base.roles,
    owner: { inherits: ["support"], ...may("* policy", "* member") },
    reader: may("read policy"),
    staffer: may("read member"),
  },
};
const rule = (id: string, limit: number, tool = "refund_order") => `  - id: ${id}
    action: execute
    resourceType: tool
    ids: [${tool}]
    when: input.amount > ${limit}.0
    deny: Too much.
`;
const policyOf = (...rules: string[]) => `restrictions:\n${rules.join("")}`;

let site: ConsoleSite;
beforeAll(async () => {
  site = await startConsole({ bundle });
});
afterAll(() => site.stop());

function newTenant() {
  const tenant = `t-${randomUUID().slice(0, 8)}`;
  const admin = async (method: string, path: string, body?: unknown) => {
    const url = `/v1/admin/tenants/${tenant}${path}`;
    return site.gateway.request(method, url, { token: site.gateway.adminToken, body });
  };
  return {
    tenant,
    admin,
    stored: async () => (await admin("GET", "/policy")).body,
    open: (role: string, route = "", context?: object) =>
      site.open({ sub: "olga", tenant, roles: [role] }, `#/policy${route}`, context),
  };
}

const editor = (page: Page) => page.getByRole("textbox", { name: "restrictions" });
const press = (page: Page, name: string) => page.getByRole("button", { name, exact: true }).click();
const sees = (page: Page, text: string | RegExp) => page.getByText(text).first().waitFor();
const tabs = (page: Page) => page.locator(".tabs a").allTextContents();

async function changes(page: Page, name: string | RegExp): Promise<string[]> {
  const diff = page.getByRole("figure", { name });
  await diff.waitFor();
  return diff
    .locator("ins, del")
    .evaluateAll((lines) => lines.map((it) => `${it.localName} ${it.textContent.trim()}`));
}

async function expectUsable(page: Page): Promise<void> {
  expect(await axeViolations(page)).toEqual([]);
  expect(await page.evaluate(() => document.body.scrollWidth <= innerWidth)).toBe(true);
}

test("a mistake is marked where it stands, and the mended text is published", async () => {
  const { open, stored } = newTenant();
  const page = await open("owner", "", NARROW);
  await editor(page).waitFor();
  await expectUsable(page);
  await editor(page).fill(policyOf(rule("cap", 100, "refund_ordr")));
  await press(page, "Publish");
  await sees(page, 'did you mean "refund_order"?');
  expect(await page.locator(".editor u").allTextContents()).toEqual(["refund_ordr"]);
  await expectUsable(page);

  await press(page, "Line 5, column 11");
  for (const _ of "refund_ordr") await page.keyboard.press("Delete");
  await page.keyboard.type("refund_order");
  expect(await page.locator(".editor u").count()).toBe(0);
  await press(page, "Publish");
  await sees(page, "Published as version");
  expect(await stored()).toBe(policyOf(rule("cap", 100)));
  await sees(page, "by olga");
});

test("in a long text whose lines wrap, the marks stay under their lines", async () => {
  const page = await newTenant().open("owner", "", { ...NARROW, colorScheme: "dark" });
  const rules = Array.from({ length: 40 }, (_, n) => `${rule(`r${n}`, n)}# ${"long ".repeat(n)}\n`);
  await editor(page).fill(policyOf(rule("first", 1, "refund_ordr"), ...rules));
  await press(page, "Publish");
  await press(page, "Line 5, column 11");
  const [typed, drawn] = await page
    .locator(".editor > *")
    .evaluateAll((layers) => layers.toReversed().map((it) => it.scrollHeight));
  expect(typed).toBe(drawn);
  expect((await editor(page).boundingBox()).height).toBe(drawn);
  await expectUsable(page);
});

test("a draft outlives a reload, and two people's edits are both kept", async () => {
  const { open, admin, stored } = newTenant();
  await admin("PUT", "/policy", policyOf(rule("a", 1), rule("b", 2)).replaceAll("\n", "\r\n"));
  const page = await open("owner");
  await editor(page).fill(policyOf(rule("a", 10), rule("b", 2)));
  await page.reload();
  await sees(page, "Not published yet");
  await admin("PUT", "/policy", policyOf(rule("a", 1), rule("b", 20)));
  await press(page, "Publish");
  expect(await changes(page, "What changed meanwhile")).toEqual([
    "del when: input.amount > 2.0",
    "ins when: input.amount > 20.0",
  ]);
  expect(await stored()).toBe(policyOf(rule("a", 1), rule("b", 20)));
  await expectUsable(page);
  await press(page, "Merge it with my changes");
  await press(page, "Publish");
  await sees(page, "Published as version");
  expect(await stored()).toBe(policyOf(rule("a", 10), rule("b", 20)));

  await editor(page).fill(policyOf(rule("a", 11), rule("b", 20)));
  await admin("PUT", "/policy", policyOf(rule("a", 12), rule("b", 20)));
  await press(page, "Publish");
  await press(page, "Merge it with my changes");
  expect(await editor(page).inputValue()).toMatch(/yours\n.*11\.0\n=+\n.*12\.0\n>+ theirs/);
  expect(await page.getByRole("button", { name: "Publish" }).isDisabled()).toBe(true);
});

test("the history pages, shows each change as text, and restores only over what was shown", async () => {
  const { open, admin, stored } = newTenant();
  const textOf = (n: number) => `${policyOf(rule("cap", n))}# <img src=x>\u202e\n`;
  for (let n = 1; n <= 26; n++) await admin("PUT", "/policy", textOf(n));
  const page = await open("owner", "", NARROW);
  await press(page, "Show older versions");
  const entries = page.locator(".versions summary");
  await entries.nth(25).click();
  expect(await changes(page, /^What version/)).toContain("ins # <img src=x>U+202E");
  await entries.nth(25).click();
  await entries.nth(24).click();
  await press(page, "Restore…");
  expect(await changes(page, /^What version/)).toEqual([
    "del when: input.amount > 1.0",
    "ins when: input.amount > 2.0",
  ]);
  expect((await changes(page, "What restoring changes"))[0]).toContain("26.0");
  await expectUsable(page);

  await admin("PUT", "/policy", textOf(27));
  const restore = page.getByRole("button", { name: "Restore version" });
  await restore.click();
  await sees(page, "nothing was changed");
  expect(await stored()).toBe(textOf(27));
  await press(page, "Restore…");
  await restore.click();
  await sees(page, "is back, as version");
  expect([await stored(), await editor(page).inputValue()]).toEqual([textOf(2), textOf(2)]);
});

test("each person is offered what they may, and the page asks for nothing else", async () => {
  const { open, admin } = newTenant();
  await admin("PUT", "/policy", policyOf(rule("cap", 100)));
  await admin("PUT", "/members/sam", { roles: ["support"] });

  const reader = await open("reader");
  await reader.locator(".versions summary").click();
  await changes(reader, /^What version/);
  expect(await tabs(reader)).toEqual(["Restrictions"]);
  expect(await reader.locator("main").locator("button, textarea").count()).toBe(0);
  await expectUsable(reader);

  const staffer = await open("staffer");
  await staffer.getByRole("link", { name: "sam" }).click();
  expect(await staffer.getByRole("checkbox", { name: "support" }).isDisabled()).toBe(true);
  expect(await tabs(staffer)).toEqual(["Members"]);

  const owner = await open("owner", "/bundle");
  await sees(owner, "not open to you");
  expect(await tabs(owner)).toEqual(["Restrictions", "Members", "Explain"]);

  for (const page of [reader, staffer, owner]) {
    const statuses = await page.evaluate(() =>
      performance.getEntriesByType("resource").map((it) => it.responseStatus),
    );
    expect(statuses).toContain(200);
    expect(statuses).not.toContain(403);
  }
});

test("an owner adds, changes and removes a member, giving only roles that they hold", async () => {
  const { open, admin } = newTenant();
  const id = "auth0|sam/1";
  const path = `/members/${encodeURIComponent(id)}`;
  const page = await open("owner", "/members", NARROW);
  await sees(page, "no members yet");
  await page.getByLabel("Principal’s id").fill(id);
  await page.keyboard.press("Enter");
  await page.getByLabel("support").check();
  expect(await page.getByLabel("reader").isDisabled()).toBe(true);
  await press(page, "Add member");
  await sees(page, "Saved in version");

  await page.getByLabel("owner").check();
  await admin("PUT", path, { roles: ["reader"] });
  await press(page, "Save");
  await changes(page, "What changed meanwhile");
  await expectUsable(page);
  await press(page, "Merge it with my changes");
  await press(page, "Save");
  await sees(page, "Saved in version");
  expect((await admin("GET", path)).body).toEqual({ roles: ["reader", "owner"] });

  await page.getByRole("link", { name: "All members" }).click();
  await page.getByRole("row", { name: /sam.*reader.*owner/ }).waitFor();
  await expectUsable(page);
  await page.getByRole("link", { name: id }).click();
  await press(page, "Remove member…");
  await press(page, "Yes, remove");
  await sees(page, 'holds the role "reader" may remove it');
});

test("the administrator's change of roles keeps attributes, and a removal can be undone", async () => {
  const { tenant, admin } = newTenant();
  await admin("PUT", "/members/sam", { roles: [], attributes: { region: "eu" } });
  const page = await site.open({ administrator: tenant }, "#/policy/members/sam");
  await page.getByLabel("reader").check();
  await press(page, "Save");
  await sees(page, "Saved in version");
  await page.getByRole("button", { name: "Remove member" }).dblclick();
  expect((await admin("GET", "/members/sam")).status).toBe(200);
  await press(page, "Remove member…");
  await expectUsable(page);
  await press(page, "Yes, remove");
  await sees(page, "removed by the administrator");
  expect((await admin("GET", "/members/sam")).status).toBe(404);
  await page.locator(".versions summary").nth(1).click();
  await press(page, "Restore…");
  await page.getByRole("button", { name: "Restore version" }).click();
  await sees(page, "is back");
  expect((await admin("GET", "/members/sam")).body).toEqual({
    roles: ["reader"],
    attributes: { region: "eu" },
  });
});

test("the administrator restores a bundle, and with it a restriction that no longer fitted", async () => {
  const { tenant, admin } = newTenant();
  await admin("PUT", "/policy", policyOf(rule("cap", 100, "delete_customer")));
  const tools = base.agents.assistant.tools.slice(0, 2);
  await site.gateway.publish({ ...bundle, agents: { assistant: { tools } } });
  const page = await site.open({ administrator: tenant }, "#/policy/restrictions");
  await sees(page, "no longer fit it");
  expect(await page.locator(".editor u").allTextContents()).toEqual(["delete_customer"]);

  await page.getByRole("link", { name: "Bundle" }).click();
  await page.getByRole("figure", { name: "The bundle" }).waitFor();
  await page.locator(".versions summary").nth(1).click();
  await press(page, "Restore…");
  await expectUsable(page);
  await press(page, "Restore version 1");
  await sees(page, "is back");
  await page.getByRole("link", { name: "Restrictions" }).click();
  await editor(page).waitFor();
  await page.getByText("no longer fit it").waitFor({ state: "detached" });
});

test("the explain form gives the outcome and what each rule saw, the bundle's to the administrator alone", async () => {
  const { tenant, open, admin } = newTenant();
  await admin("PUT", "/policy", policyOf(rule("cap", 500)));
  await admin("PUT", "/members/sam", { roles: ["support"] });
  async function ask(page: Page, input: string, expected: string) {
    await page.getByLabel("Request").selectOption({ label: "refund_order" });
    await page.getByLabel("Input").fill(input);
    await press(page, "Explain");
    await sees(page, expected);
    return page.locator("main").innerText();
  }

  const owner = await open("owner", "/explain", NARROW);
  await ask(owner, "{amount}", "the text of the input is not valid JSON");
  await ask(owner, '{"amount": 240}', "The model is not shown this tool");
  await owner.getByLabel("support").check();
  await sees(owner, "The form has changed since");
  const told = await ask(owner, '{"amount": 600}', "Too much. (restricted, by tenant:cap)");
  expect(told).toContain("input.amount = 600");
  expect(told).not.toContain("<= 10.0");
  await expectUsable(owner);

  const page = await site.open({ administrator: tenant }, "#/policy/explain");
  await page.getByLabel("Principal", { exact: true }).fill("sma");
  expect(await ask(page, '{"amount": 240}', "No such member")).not.toContain("Hidden");
  await page.getByLabel("Principal", { exact: true }).fill("sam");
  expect(await ask(page, '{"amount": 240}', "It waits for the requester")).toContain("<= 10.0");
  await page.getByLabel("Request").selectOption({ label: "conversation" });
  await page.getByLabel("Agent").fill("assistant");
  await press(page, "Explain");
  await sees(page, "Nobody is asked, allowed by role:member");
  await expectUsable(page);
});

test("a tenant's first restriction can be undone, by the button or by emptying the editor", async () => {
  for (const empty of [(page) => press(page, "Remove all…"), (page) => editor(page).fill("\n")]) {
    const { open, admin } = newTenant();
    await admin("PUT", "/policy", policyOf(rule("cap", 100)));
    const page = await open("owner", "/restrictions");
    await empty(page);
    await sees(page, "It leaves the tenant with no restrictions");
    await press(page, "Publish");
    await sees(page, "Published as version");
    expect((await admin("GET", "/policy")).body).toContain("restrictions: []");
  }
});
