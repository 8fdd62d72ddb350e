import type { BrowserContextOptions, Page } from "playwright-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { DEMO_SIGN_IN } from "../../scripts/demo/accounts.ts";
import { CONSOLE_CLIENT } from "../../src/cli/dev/code-flow.ts";
import { type DemoIssuer, startDemoIssuer } from "../../src/cli/dev/issuer.ts";
import { axeViolations, type ConsoleSite, NARROW, startConsole } from "../support/console.ts";

const bundle = {
  version: 1,
  agents: {},
  roles: {
    manager: { permissions: [{ action: "read", resourceType: "audit" }] },
  },
};

let site: ConsoleSite;
let issuer: DemoIssuer;

function configure(client: object, entry: object = {}): Promise<void> {
  const { settings } = issuer;
  const changed = { ...settings, console: { ...settings.console, ...client }, ...entry };
  return site.gateway.restart({ AUTH_ISSUERS: JSON.stringify([changed]) });
}

beforeAll(async () => {
  site = await startConsole({ bundle });
  issuer = await startDemoIssuer({ accounts: DEMO_SIGN_IN, pageOrigins: [site.gateway.url] });
  await site.gateway.setMember("demo", "demo-manager", ["manager"]);
});

afterAll(async () => {
  await site?.stop();
  await issuer?.stop();
});

const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
const alertOf = (page: Page) => page.getByRole("alert").first().innerText();
const storedToken = (page: Page) =>
  page.evaluate(() => sessionStorage.getItem("countersign.token"));

async function offeredPages(page: Page): Promise<string[]> {
  const navigation = page.getByRole("navigation", { name: "Pages" });
  await navigation.waitFor();
  return navigation.getByRole("link").allInnerTexts();
}

async function leaveForIssuer(page: Page): Promise<URL> {
  await button(page, "Sign in with a demo account").click();
  await page.waitForURL(`${issuer.url}/authorize?*`);
  return new URL(page.url());
}

async function choose(page: Page, label: string): Promise<void> {
  await leaveForIssuer(page);
  await page.getByText(label, { exact: true }).click();
}

async function signedIn(label: string, route = "", context?: BrowserContextOptions) {
  const page = await site.open(null, route, context);
  await choose(page, label);
  await button(page, "Sign out").waitFor();
  return page;
}

/** From now on the gateway sees an expired token wherever the page shows its present one. */
async function expireToken(page: Page): Promise<void> {
  const present = `Bearer ${await storedToken(page)}`;
  const authorization = `Bearer ${await issuer.token("demo-manager", -1)}`;
  await page.route("**/v1/**", (route) => {
    const headers = route.request().headers();
    return route.continue(
      headers.authorization === present ? { headers: { ...headers, authorization } } : {},
    );
  });
}

async function paste(page: Page, text: string): Promise<void> {
  await page.getByLabel("ADMIN_TOKEN").fill(text);
  await page.keyboard.press("Enter");
}

describe("with the demo issuer", () => {
  beforeAll(() => configure({ parameters: { audience: "countersign" } }));

  test("a link to an approval request survives the sign-in and a reload, and no code stays in it", async () => {
    const route = `#/inbox/auth_${"0".repeat(32)}`;
    const page = await site.open(null, route);
    await button(page, "Sign in with a demo account").waitFor();
    expect(await axeViolations(page)).toEqual([]);

    expect(Object.fromEntries((await leaveForIssuer(page)).searchParams)).toMatchObject({
      audience: "countersign",
      code_challenge_method: "S256",
      redirect_uri: `${site.gateway.url}/console/`,
    });
    expect(await axeViolations(page)).toEqual([]);
    await page.getByText("Demo manager", { exact: true }).click();
    expect(await offeredPages(page)).toEqual(["Inbox", "Audit"]);
    expect(page.url()).toBe(`${site.gateway.url}/console/${route}`);

    await page.reload();
    expect(await page.getByRole("banner").innerText()).toContain("demo-manager");
    expect(await page.evaluate(() => [localStorage.length, document.cookie])).toEqual([0, ""]);
  });

  test("a page that is not open to somebody is not offered, and its link says why", async () => {
    const page = await signedIn("Demo member", "#/audit", NARROW);
    expect(await offeredPages(page)).toEqual(["Inbox"]);
    expect(await page.getByRole("main").innerText()).toContain("may read the audit log");
    expect(await axeViolations(page)).toEqual([]);
  });

  test("signing out leaves nothing for the next person, whom the issuer must ask", async () => {
    const page = await signedIn("Demo manager", "#/audit");
    await button(page, "Sign out").click();
    expect(await storedToken(page)).toBeNull();

    expect((await leaveForIssuer(page)).searchParams.get("prompt")).toBe("login");
    await page.getByText("Demo member").click();
    expect(await offeredPages(page)).toEqual(["Inbox"]);
    await page.waitForURL(/#\/inbox$/);
  });

  test("whoever follows a link as the wrong person finds that request after signing in again", async () => {
    const route = `#/inbox/auth_${"0".repeat(32)}`;
    const page = await signedIn("Demo member", route);
    await button(page, "Sign out").click();
    await choose(page, "Demo manager");
    await button(page, "Sign out").waitFor();
    expect(page.url()).toBe(`${site.gateway.url}/console/${route}`);
  });

  test("going Back and choosing another account says who is still signed in", async () => {
    const page = await signedIn("Demo member");
    await page.goBack();
    await page.getByText("Demo manager", { exact: true }).click();
    expect(await alertOf(page)).toContain("You are still signed in as demo-member");
    expect(await axeViolations(page)).toEqual([]);
    await button(page, "Use another account").click();
    await choose(page, "Demo manager");
    expect(await offeredPages(page)).toEqual(["Inbox", "Audit"]);
  });

  test("an expired token leaves the page standing, and signing in again returns to it", async () => {
    const page = await signedIn("Demo manager");
    await expireToken(page);
    await page.getByRole("link", { name: "Audit" }).click();
    await button(page, "Sign in again").click();
    await choose(page, "Demo manager");
    await button(page, "Sign out").waitFor();
    expect(page.url()).toMatch(/#\/audit(\?|$)/);
  });

  test("a tab that is reloaded after its token expired asks for a sign-in", async () => {
    const page = await signedIn("Demo manager");
    await expireToken(page);
    await page.reload();
    await button(page, "Sign in with a demo account").waitFor();
    expect(await alertOf(page)).toMatch(/token has expired/);
    expect(await storedToken(page)).toBeNull();
  });

  test("a refusal by the issuer is shown in its words", async () => {
    const page = await site.open(null);
    await choose(page, "Cancel");
    expect(await alertOf(page)).toMatch(/refused the sign-in: no account was chosen/);
  });

  test.each([
    ["state", /not started in this tab/],
    ["code_challenge", /invalid_grant/],
    ["nonce", /nonce/],
  ])("a reply for another %s signs nobody in", async (name, message) => {
    const page = await site.open(null);
    const request = await leaveForIssuer(page);
    request.searchParams.set(name, "another");
    await page.goto(`${request}&account=demo-manager`);
    expect(await alertOf(page)).toMatch(message);
    expect(await storedToken(page)).toBeNull();
    expect(page.url()).toBe(`${site.gateway.url}/console/`);
  });

  test("the demo issuer sends a code to the console alone", async () => {
    const request = await leaveForIssuer(await site.open(null));
    request.searchParams.set("redirect_uri", `${site.gateway.url}/elsewhere`);
    const reply = await fetch(`${request}&account=demo-manager`, { redirect: "manual" });
    expect(reply.status).toBe(400);
  });

  test.each([
    ["/.well-known/openid-configuration", /could not read the OpenID configuration/i],
    ["/token", /must allow requests from http:\/\/127/],
  ])("an issuer whose %s cannot be reached is named", async (path, message) => {
    const page = await site.open(null);
    await page.route(issuer.url + path, (route) => route.abort());
    if (path === "/token") await choose(page, "Demo manager");
    else await button(page, "Sign in with a demo account").click();
    expect(await alertOf(page)).toMatch(message);
  });

  test("the administrator pastes ADMIN_TOKEN, picks a tenant, and has no inbox", async () => {
    const page = await site.open(null);
    await page.getByText("I am the administrator").click();
    for (const wrong of ["guess", "“quoted”"]) {
      await paste(page, wrong);
      await expect.poll(() => page.getByLabel("ADMIN_TOKEN").inputValue()).toBe("");
      expect(await alertOf(page)).toMatch(/not this gateway's ADMIN_TOKEN/);
    }
    await paste(page, ` ADMIN_TOKEN='${site.gateway.adminToken}' `);
    expect(await offeredPages(page)).toEqual(["Audit", "Policy", "Pauses", "Keys"]);

    const tenant = page.getByRole("banner").getByLabel("Tenant");
    expect(await tenant.inputValue()).toBe("demo");
    const asked = page.waitForRequest(/\/v1\/admin\/tenants\/a%2Fb\//);
    await tenant.fill("a/b");
    await page.keyboard.press("Enter");
    await asked;
  });
});

test("with a refresh token, an expiry goes unnoticed, each time", async () => {
  await configure({ scope: "openid offline_access" });
  const page = await signedIn("Demo manager");
  for (const name of ["Audit", "Inbox"]) {
    const before = await storedToken(page);
    await expireToken(page);
    await page.getByRole("link", { name }).click();
    await expect.poll(() => storedToken(page)).not.toBe(before);
    expect(await page.getByRole("alert").count()).toBe(0);
  }
});

test("a renewal that fails on the network is tried again", async () => {
  await configure({ scope: "openid offline_access" });
  const page = await signedIn("Demo manager");
  const before = await storedToken(page);
  await page.route(`${issuer.url}/token`, (route) => route.abort(), { times: 2 });
  await expireToken(page);
  await expect.poll(() => storedToken(page)).not.toBe(before);
  await expect.poll(() => page.getByRole("alert").count()).toBe(0);
});

test("an issuer's ID token can stand in for its access token", async () => {
  await configure({ token: "id" }, { audience: CONSOLE_CLIENT });
  expect(await offeredPages(await signedIn("Demo manager"))).toEqual(["Inbox", "Audit"]);
});

test("a gateway that is not set up says what it lacks", async () => {
  await configure({}, { console: undefined });
  const page = await site.open(null);
  await page.getByText("People cannot sign in yet").waitFor();
  expect(await page.getByLabel("ADMIN_TOKEN").isVisible()).toBe(true);

  await site.gateway.restart({ AUTH_ISSUERS: undefined });
  await page.reload();
  expect(await alertOf(page)).toContain("AUTH_ISSUERS");
});
