import { expect, test } from "vitest";
import { createKey, startGatewayFor, startProvider } from "../e2e/identity/provider.ts";

const DISCOVERY = "/.well-known/openid-configuration";
const signedIn = { principalId: "user-1" };

async function setUp() {
  const provider = await startProvider();
  provider.documents.set(DISCOVERY, { issuer: provider.url, jwks_uri: `${provider.url}/keys` });
  const claims = { iss: provider.url, aud: "app", sub: "user-1" };

  /** Publishes a new key in place of the last, and signs a token with it. */
  async function rotate() {
    const key = await createKey("ES256");
    provider.documents.set("/keys", { keys: [key.jwk] });
    return key.sign(claims);
  }

  return {
    provider,
    rotate,
    token: await rotate(),
    junk: await (await createKey("ES256")).sign(claims),
    ...(await startGatewayFor({ issuer: provider.url, audience: "app" })),
  };
}

test("keys are discovered and fetched once, even by requests that arrive together", async () => {
  const { provider, token, identify } = await setUp();
  const contexts = await Promise.all(Array.from({ length: 10 }, () => identify(token)));
  expect([...contexts, await identify(token)]).toMatchObject(Array(11).fill(signedIn));
  expect(provider.requests).toEqual([DISCOVERY, "/keys"]);
});

test("a new key works at once, and the key that it replaced stops working", async () => {
  const { token, rotate, identify } = await setUp();
  expect(await identify(token)).toMatchObject(signedIn);
  expect(await identify(await rotate())).toMatchObject(signedIn);
  expect(await identify(token)).toMatchObject({ status: 401 });
});

test("unknown keys cause one fetch a second at most, and hold up no rotation", async () => {
  const { provider, token, junk, rotate, identify } = await setUp();
  await identify(token);
  provider.requests.length = 0;

  const startedAt = Date.now();
  for (let count = 0; count < 30; count++) {
    expect(await identify(junk)).toMatchObject({ status: 401 });
  }
  const fetches = provider.requests.filter((path) => path === "/keys").length;
  expect(fetches).toBeLessThanOrEqual(1 + (Date.now() - startedAt) / 1000);

  const rotated = await rotate();
  await expect.poll(() => identify(rotated)).toMatchObject(signedIn);
});

test.each([
  ["it is unreachable", (response) => response.destroy()],
  ["it answered 500", (response) => response.writeHead(500).end()],
  ["it answered 302", (response) => response.writeHead(302, { location: "/keys" }).end()],
  ["its answer is not that document", (response) => response.end("<html>")],
  ["it did not answer in time", () => {}],
])("an issuer's outage is a 503 that heals by itself: %s", async (cause, fault) => {
  const { provider, token, identify } = await setUp();
  provider.fault = fault;
  expect(await identify(token)).toMatchObject({
    status: 503,
    code: "unavailable",
    message: expect.stringContaining(cause),
  });
  provider.fault = undefined;
  await expect.poll(() => identify(token)).toMatchObject(signedIn);
});

test("an outage neither locks out a known key nor draws a fetch for each request", async () => {
  const { provider, token, junk, identify, gateway } = await setUp();
  await identify(token);
  provider.fault = (response) => response.writeHead(500).end();
  provider.requests.length = 0;

  const startedAt = Date.now();
  for (let count = 0; count < 10; count++) {
    expect(await identify(junk)).toMatchObject({ status: 503 });
  }
  expect(provider.requests.length).toBeLessThanOrEqual(1 + (Date.now() - startedAt) / 1000);
  expect(await identify(token)).toMatchObject(signedIn);
  await expect.poll(() => gateway.logs.join()).toContain("issuer_keys_failed");
  expect(gateway.logs.join()).not.toContain(junk.split(".")[1]);
});

test("a discovery document that names another issuer is not trusted", async () => {
  const { provider, token, identify } = await setUp();
  const document = { issuer: `${provider.url}/other`, jwks_uri: `${provider.url}/keys` };
  provider.documents.set(DISCOVERY, document);
  expect(await identify(token)).toMatchObject({
    code: "capability_unavailable",
    message: expect.stringContaining("AUTH_ISSUERS"),
  });
  expect(provider.requests).toEqual([DISCOVERY]);
});
