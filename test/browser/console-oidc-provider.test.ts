// The console against a certified OpenID provider, in place of the demo issuer.
import { createServer } from "node:http";
import { decodeProtectedHeader, exportJWK, generateKeyPair } from "jose";
import Provider from "oidc-provider";
import MemoryAdapter from "oidc-provider/lib/adapters/memory_adapter.js";
import { afterAll, beforeAll, expect, test } from "vitest";
import { close, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { type ConsoleSite, startConsole } from "../support/console.ts";

const AUDIENCE = "https://gateway.example.com";
const bundle = {
  version: 1,
  roles: { manager: { permissions: [{ action: "read", resourceType: "audit" }] } },
};

let site: ConsoleSite;
let issuer: string;
let provider: Provider;
const keys = [];
const grants = [];
const prompts = [];
const server = createServer(async (request, response) => {
  if (!request.url.startsWith("/interaction/")) return provider.callback()(request, response);
  // Where the provider's owner would show a login page.
  prompts.push((await provider.interactionDetails(request, response)).prompt.name);
  const grant = new provider.Grant({ accountId: "demo-manager", clientId: "console" });
  grant.addOIDCScope("openid offline_access");
  grant.addResourceScope(AUDIENCE, "openid");
  const result = { login: { accountId: "demo-manager" }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
});

/** The provider signs with its first key, and takes keys only when it starts. Its store outlives it. */
async function rotateKeys() {
  const { privateKey } = await generateKeyPair("RS256", { extractable: true });
  keys.unshift({ ...(await exportJWK(privateKey)), kid: `key-${keys.length + 1}` });
  provider = new Provider(issuer, {
    adapter: (model) => new MemoryAdapter(model),
    jwks: { keys: structuredClone(keys) },
    cookies: { keys: ["for this test alone"] },
    clients: [
      {
        client_id: "console",
        token_endpoint_auth_method: "none",
        grant_types: ["authorization_code", "refresh_token"],
        redirect_uris: [`${site.gateway.url}/console/`],
      },
    ],
    clientBasedCORS: (_context, origin) => origin === site.gateway.url,
    findAccount: (_context, sub) => ({ accountId: sub, claims: () => ({ sub }) }),
    extraTokenClaims: () => ({ roles: ["manager"] }),
    features: {
      devInteractions: { enabled: false },
      resourceIndicators: {
        useGrantedResource: () => true,
        getResourceServerInfo: () => ({
          scope: "openid",
          accessTokenFormat: "jwt",
          accessTokenTTL: 5,
        }),
      },
    },
  });
  provider.on("grant.success", ({ oidc }) => grants.push(oidc.params.grant_type));
  provider.on("grant.error", (_context, error) => grants.push(error.error_detail ?? error.message));
}

beforeAll(async () => {
  issuer = loopbackUrl(await listen(server));
  const client = {
    clientId: "console",
    label: "the provider",
    scope: "openid offline_access",
    parameters: { resource: AUDIENCE, prompt: "consent" },
  };
  const entry = { issuer, audience: AUDIENCE, rolesClaim: "roles", rolesSeparator: null };
  site = await startConsole({ bundle, vars: { AUTH_ISSUERS: [{ ...entry, console: client }] } });
  await rotateKeys();
});

afterAll(async () => {
  await site?.stop();
  await close(server);
});

test("a person signs in, and stays signed in across renewals and a new signing key", {
  timeout: 180_000,
}, async () => {
  const page = await site.open(null);
  await page.getByRole("button", { name: "Sign in with the provider" }).click();
  await page.getByRole("link", { name: "Audit" }).waitFor();
  expect(await page.getByRole("banner").innerText()).toContain("demo-manager");

  // The inbox asks again and again, so the page goes on using its token.
  const acceptedKeys = new Set();
  page.on("response", (response) => {
    const token = response.request().headers().authorization?.replace("Bearer ", "");
    if (token && response.ok()) acceptedKeys.add(decodeProtectedHeader(token).kid);
  });
  const patience = { timeout: 80_000 };
  await expect.poll(() => grants, patience).toContain("refresh_token");
  await rotateKeys();
  await expect
    .poll(() => [...acceptedKeys, grants.at(-1)], patience)
    .toEqual(["key-1", "key-2", "refresh_token"]);
  expect(new Set(grants)).toEqual(new Set(["authorization_code", "refresh_token"]));
  expect(await page.getByRole("alert").count()).toBe(0);

  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByRole("button", { name: "Sign in with the provider" }).click();
  await page.getByRole("link", { name: "Audit" }).waitFor();
  expect(prompts, "the provider's session must not let the next person in").toEqual([
    "login",
    "login",
  ]);
});
