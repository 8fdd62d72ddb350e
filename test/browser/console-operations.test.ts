import { randomUUID } from "node:crypto";
import type { Page } from "playwright-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { officeBundle, onRefunds } from "../support/approvals.ts";
import { axeViolations, type ConsoleSite, NARROW, startConsole } from "../support/console.ts";
import { startPuppetBackend } from "../support/puppet-backend.ts";
import { runWith } from "../support/run.ts";
import { newChat } from "../support/shop.ts";
import { type Slack, startSlack } from "../support/slack.ts";

let site: ConsoleSite;
let slack: Slack;
let puppet;

beforeAll(async () => {
  [slack, puppet] = await Promise.all([startSlack(), startPuppetBackend()]);
  const approvers = { principals: '["boss"]', escalate: [{ after: "2m", roles: ["director"] }] };
  const bundle = officeBundle(
    {
      assistant: {},
      relayed: { backend: { url: puppet.url, protocol: "frames" }, showMessage: true },
    },
    {
      channels: { slack: slack.settings(["wide", "narrow"]) },
      restrictions: [
        onRefunds("large", "input.amount > 1000.0", {
          obligations: [{ kind: "requires-approval", approvers }],
        }),
      ],
    },
  );
  bundle.roles.manager = {
    permissions: ["policy", "member"].map((resourceType) => ({ action: "*", resourceType })),
  };
  site = await startConsole({ bundle, vars: slack.vars });
});
afterAll(() => Promise.all([site?.stop(), slack?.stop(), puppet?.stop()]));

const button = (within, name: string) => within.getByRole("button", { name, exact: true });
const administer = (method, path, body?) =>
  site.gateway.request(method, `/v1/admin${path}`, { token: site.gateway.adminToken, body });

async function expectSound(page: Page) {
  expect(await axeViolations(page)).toEqual([]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth)).toBe(0);
}

describe.for([
  ["wide", undefined],
  ["narrow", NARROW],
])("on a %s screen", ([size, screen]) => {
  test("an operator pauses a tool, sees the banner on every page, and lifts only their own pause", async () => {
    const chat = await newChat(site.gateway);
    const { tenant } = chat.who;
    const run = await chat.attach();
    const page = await site.open({ tenant, sub: "op", roles: ["manager"] }, "#/pauses", screen);
    await page.getByText("Nothing is paused").waitFor();
    await page.getByLabel("Name").fill("leak");
    await page.getByLabel("Reason").fill("<b>too much</b> is being read");
    await page.getByLabel("Only the tool").fill("lookup_order");
    await button(page, "Pause").dblclick();
    const banner = page.getByRole("region", { name: "Pauses in force" });
    await banner.getByText("<b>too much</b>").waitFor();
    expect((await run.attempt("lookup_order", {}).ask()).code).toBe("paused");
    expect(await site.gateway.audit(tenant, { kind: "policy_changed" })).toHaveLength(1);

    await administer("PUT", `/pauses/${tenant}`, {
      reason: "audit",
      tenantId: tenant,
      tool: "refund_order",
    });
    await page.getByText("Only the administrator can lift it").waitFor();
    await expectSound(page);
    await page.getByRole("link", { name: "Inbox" }).click();
    await banner.getByText("and 1 more").waitFor();
    await expectSound(page);
    await banner.getByRole("link").click();
    await button(page, "Lift").click();
    await page.getByRole("article", { name: "leak" }).waitFor({ state: "detached" });
    expect((await run.attempt("lookup_order", {}).ask()).status).toBe("allowed");
    await administer("DELETE", `/pauses/${tenant}`);
    await banner.waitFor({ state: "detached" });
  });

  test("the administrator creates a key, sees it once, and revokes it", async () => {
    const page = await site.open({ administrator: randomUUID() }, "#/keys", screen);
    await page.getByLabel("Acts for the principal").fill("owner");
    await page.getByLabel("At the agent").selectOption("assistant");
    await button(page, "Create").dblclick();
    const key = await page.getByLabel("The key").inputValue();
    const open = async () =>
      (
        await site.gateway.request("POST", "/v1/runs", {
          token: key,
          body: { agent: "assistant", threadId: "t" },
        })
      ).status;
    expect(await open()).toBe(201);
    await expectSound(page);

    await page.reload();
    await button(page, "Revoke…").click();
    expect(await page.content()).not.toContain(key);
    await expectSound(page);
    await button(page, "Revoke").click();
    await page.getByText("This tenant has no keys").waitFor();
    expect(await open()).toBe(401);
  });

  test("a person links their Slack account with a code, which no address can fill in", async () => {
    const page = await site.open(
      { tenant: size, sub: "m1" },
      "#/account?user=UOTHER&code=1",
      screen,
    );
    expect(await page.getByLabel("Your Slack member ID").inputValue()).toBe("");
    await page.getByLabel("Your Slack member ID").fill(` U${size.toUpperCase()} `);
    await button(page, "Send me a code").click();
    const code = page.getByLabel("The code sent to");
    await code.fill("00000000");
    await button(page, "Link").click();
    await page.getByRole("alert").getByText("wrong, used or expired").waitFor();
    await expectSound(page);
    await code.fill(slack.codeSentTo(`U${size.toUpperCase()}`));
    await button(page, "Link").click();
    await page.getByText(`Linked to U${size.toUpperCase()}`).waitFor();
    await expectSound(page);
    await button(page, "Unlink").click();
    await page.getByText("Not linked").waitFor();
  });

  test("a manager appoints a stand-in, and the member's identity stays as it is", async () => {
    const tenant = randomUUID();
    const path = `/tenants/${tenant}/members/cover`;
    await administer("PUT", path, { roles: [], identities: { slack: "U1" } });
    const visitor = { tenant, sub: "m1", roles: ["manager"] };
    const page = await site.open(visitor, "#/policy/members/cover", {
      ...screen,
      timezoneId: "Asia/Tokyo",
    });
    await page.getByLabel("Stands in as").selectOption("manager");
    await page.getByLabel("Until").fill("2099-01-02T09:00");
    await button(page, "Add to the list").click();
    await button(page, "Save").click();
    await page.getByText("Saved in version").waitFor();
    expect(await page.getByLabel("Identities").isEditable()).toBe(false);
    await expectSound(page);
    expect((await administer("GET", path)).body).toEqual({
      roles: [],
      identities: { slack: "U1" },
      temporaryRoles: [{ role: "manager", until: "2099-01-02T00:00:00.000Z" }],
    });
    await page.getByRole("link", { name: "All members" }).click();
    await page.getByRole("row", { name: /cover manager \(temporary\) None slack/ }).waitFor();
    await expectSound(page);
  });

  test("a named approver sees the user's message, and who else may answer later", async () => {
    const chat = await newChat(site.gateway, "relayed");
    (await chat.socket()).send({ type: "message", text: "Refund <i>all</i> of A-1" });
    const run = runWith(site.gateway, (await puppet.nextTurn()).runToken, "relayed");
    await run.discover();
    await run.attempt("refund_order", { amount: 2000 }).ask();
    const page = await site.open({ tenant: chat.who.tenant, sub: "boss" }, "#/inbox", screen);
    await page.getByRole("figure").getByText("Refund <i>all</i> of A-1").waitFor();
    await page.getByText("1 other among boss, or after 2m with the role director").waitFor();
    await expectSound(page);
  });
});

test("the administrator is told when an identity is another member's", async () => {
  const tenant = randomUUID();
  await administer("PUT", `/tenants/${tenant}/members/first`, {
    roles: [],
    identities: { slack: "U1" },
  });
  const page = await site.open({ administrator: tenant }, "#/policy/members/second");
  await page.getByLabel("Identities").fill('{"slack": "U1"}');
  await button(page, "Add member").click();
  await page.getByRole("alert").getByText("linked to another principal").waitFor();
});

test("with the network cut, a pause is not said to be set or absent, and the form keeps its text", async () => {
  const page = await site.open({ administrator: randomUUID() }, "#/pauses");
  await page.getByLabel("Name").fill("cut");
  await page.getByLabel("Reason").fill("a test");
  await page.route("**/v1/**", (route) => route.abort());
  await button(page, "Pause").click();
  await page.getByText("Could not confirm the change").waitFor();
  expect(await page.getByText("Nothing is paused").count()).toBe(0);
  expect(await page.getByLabel("Name").inputValue()).toBe("cut");
});
