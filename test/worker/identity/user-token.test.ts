import { env } from "cloudflare:workers";
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from "jose";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { verifyUserToken } from "../../../src/server/auth/tokens.ts";
import { gatewayInWorker } from "../../support/in-worker.ts";

const NOW = 1_800_000_000;
const ISSUER = "https://issuer.test";
const valid = { iss: ISSUER, aud: "app", sub: "user-1", exp: NOW + 60 };

async function createSigner(alg: string, kid: string) {
  const { privateKey, publicKey } = await generateKeyPair(alg);
  return {
    jwks: { keys: [{ ...(await exportJWK(publicKey)), kid }] },
    sign: (claims: object) =>
      new SignJWT({ ...valid, ...claims }).setProtectedHeader({ alg, kid }).sign(privateKey),
  };
}

const signer = await createSigner("ES256", "k1");

function envWith(entry: object) {
  return {
    ...env,
    AUTH_ISSUERS: [{ issuer: ISSUER, audience: "app", jwks: signer.jwks, ...entry }],
  };
}

async function verify(entry: object, claims: object) {
  return verifyUserToken(envWith(entry), await signer.sign(claims));
}

const refused = (cause: string) => ({
  code: "unauthorized",
  message: expect.stringContaining(cause),
});

beforeEach(() => void vi.setSystemTime(NOW * 1000));
afterEach(() => void vi.useRealTimers());

const byOrg = { tenantClaim: "org" };
const orOwn = { ...byOrg, tenantFallback: "subject" };
const roles = { rolesClaim: "roles" };
const ZITADEL_ORG = "urn:zitadel:iam:user:resourceowner:id";
const grants = { a: { "1": "acme.example" }, b: { "2": "globex.example" } };
const HASURA = "https://hasura.io/jwt/claims";
const rules = { requireClaims: { "o.mfa": true, amr: "pwd" }, refuseClaims: { kind: "guest" } };
const abiding = { o: { mfa: true }, amr: ["pwd", "otp"] };

test.each([
  [{}, {}, { principalId: "user-1", tenantId: "default", expiresAt: (NOW + 60) * 1000 }],
  [{}, { roles: ["manager"], tenant: "acme" }, { tenantId: "default", claimedRoles: [] }],
  [{}, { nbf: NOW + 5, aud: ["other", "app"] }, { principalId: "user-1" }],
  [{ audience: ["web", "app"] }, {}, { principalId: "user-1" }],
  [{ tenant: "fixed", ...byOrg }, { org: "acme" }, { tenantId: "fixed" }],
  [orOwn, { org: "acme" }, { tenantId: "acme" }],
  [{ ...orOwn, subjectPrefix: "a|" }, { org: null }, { tenantId: "user:a|user-1" }],
  [{ tenantClaim: "o.id" }, { o: { id: "nested" } }, { tenantId: "nested" }],
  [{ tenantClaim: "o.id" }, { "o.id": "whole", o: { id: "nested" } }, { tenantId: "whole" }],
  [{ rolesClaim: "scope" }, { scope: " a  b a" }, { claimedRoles: ["a", "b"] }],
  [{ rolesClaim: "roles" }, { roles: ["a b"] }, { claimedRoles: ["a b"] }],
  [{ rolesClaim: "constructor" }, {}, { claimedRoles: [] }],
  [
    { ...roles, rolesSeparator: null },
    { roles: "Helpdesk admin" },
    { claimedRoles: ["Helpdesk admin"] },
  ],
  [{ ...roles, rolesSeparator: "," }, { roles: "a b, c," }, { claimedRoles: ["a b", "c"] }],
  [{ ...roles, rolesSeparator: "," }, { roles: ["a,b"] }, { claimedRoles: ["a,b"] }],
  [roles, { roles: null }, { claimedRoles: [] }],
  [roles, { roles: [7, "a"] }, { claimedRoles: ["7", "a"] }],
  [roles, { roles: 7 }, { claimedRoles: ["7"] }],
  [
    roles,
    { roles: [{ id: "1", key: "a", name: "A" }, { value: "b" }] },
    { claimedRoles: ["a", "b"] },
  ],
  [roles, { roles: { a: true, b: false, c: null } }, { claimedRoles: ["a"] }],
  [roles, { roles: grants }, { claimedRoles: ["a", "b"] }],
  [roles, { roles: [grants] }, { claimedRoles: ["a", "b"] }],
  [{ ...roles, ...byOrg }, { roles: grants, org: "unrelated" }, { claimedRoles: ["a", "b"] }],
  [{ ...roles, ...byOrg }, { roles: grants, org: "globex.example" }, { claimedRoles: ["b"] }],
  [{ ...roles, tenant: "1" }, { roles: grants }, { claimedRoles: ["a"] }],
  [
    { ...roles, tenantClaim: ZITADEL_ORG },
    { roles: grants, [ZITADEL_ORG]: "1" },
    { claimedRoles: ["a"] },
  ],
  [
    { ...roles, tenantClaim: ZITADEL_ORG },
    { roles: grants, [ZITADEL_ORG]: "3" },
    { claimedRoles: [] },
  ],
  [{ rolesClaim: `${HASURA}.roles` }, { [HASURA]: { roles: ["a"] } }, { claimedRoles: ["a"] }],
  [
    { rolesClaim: "access.my.app.roles" },
    { access: { "my.app": { roles: ["a"] } } },
    { claimedRoles: ["a"] },
  ],
  [byOrg, { sub: 7, org: 42 }, { principalId: "7", tenantId: "42" }],
  [byOrg, { org: ["acme"] }, { tenantId: "acme" }],
  [orOwn, { org: [] }, { tenantId: "user:user-1" }],
  [{ tenantClaim: "organization" }, { organization: { acme: { id: "1" } } }, { tenantId: "acme" }],
  [rules, { ...abiding, kind: "staff", sts: "active" }, { principalId: "user-1" }],
  [rules, { ...abiding, o: { mfa: "true" } }, { principalId: "user-1" }],
])("the entry %j reads the claims %j", async (entry, claims, identity) => {
  expect(await verify(entry, claims)).toMatchObject(identity);
});

test.each([
  [{}, { exp: NOW }, "has expired"],
  [{}, { exp: NOW - 60 }, "has expired"],
  [{}, { exp: undefined }, 'no "exp" claim'],
  [{}, { exp: "tomorrow" }, '"exp" claim is not a time'],
  [{}, { nbf: NOW + 6 }, "not valid yet"],
  [{}, { iss: undefined }, 'no "iss" claim'],
  [{}, { iss: `${ISSUER}/` }, "no issuer in AUTH_ISSUERS"],
  [{}, { aud: undefined }, 'no "aud" claim'],
  [{}, { aud: "application" }, '"aud" claim is not the audience'],
  [{ audienceClaim: "azp" }, {}, 'no "azp" claim'],
  [{ audienceClaim: "azp" }, { azp: "other" }, '"azp" claim is not the audience'],
  [{}, { sub: undefined }, 'no "sub" claim'],
  [{ subjectPrefix: "a|" }, { sub: "" }, "must not be empty"],
  [{}, { sub: 7.5 }, "expected string"],
  [{}, { sub: "x".repeat(257) }, "limit of 256"],
  [{ subjectPrefix: "a|" }, { sub: "x".repeat(255) }, "limit of 256"],
  [byOrg, {}, 'no "org" claim'],
  [{ tenantClaim: "constructor.name" }, {}, 'no "constructor.name" claim'],
  [byOrg, { org: ["acme", "globex"] }, "several tenants"],
  [byOrg, { org: { settings: {} } }, "expected string"],
  [byOrg, { org: ["*"] }, 'reserved "*"'],
  [byOrg, { org: "x".repeat(257) }, "limit of 256"],
  [byOrg, { org: "*" }, 'reserved "*"'],
  [byOrg, { org: "user:user-2" }, 'reserved "user:"'],
  [orOwn, { org: "" }, "must not be empty"],
  [{ rolesClaim: "roles" }, { roles: [{ name: "a" }] }, "must be a list of strings"],
  [roles, { roles: { roles: ["a"] } }, "must be a list of strings"],
  [roles, { roles: { admin: { roles: ["a"] } } }, "must be a list of strings"],
  [roles, { roles: true }, "must be a list of strings"],
  [rules, { amr: "pwd" }, '"o.mfa" claim lacks the value that requireClaims'],
  [rules, { ...abiding, o: { mfa: false } }, '"o.mfa" claim lacks'],
  [rules, { ...abiding, amr: ["otp"] }, '"amr" claim lacks'],
  [rules, { ...abiding, kind: "guest" }, '"kind" claim has a value that refuseClaims'],
  [rules, { ...abiding, kind: ["staff", "guest"] }, '"kind" claim has a value'],
  [{}, { sts: "pending" }, "has not finished signing in"],
])("a bad token is told its fault (%#: $2)", async (entry, claims, cause) => {
  await expect(verify(entry, claims)).rejects.toMatchObject(refused(cause));
});

test.each(["RS256", "PS384", "ES512", "EdDSA"])("a token may be signed with %s", async (alg) => {
  const { jwks, sign } = await createSigner(alg, "k1");
  const identity = await verifyUserToken(envWith({ jwks }), await sign({}));
  expect(identity.principalId).toBe("user-1");
});

test("a token that its issuer did not sign is refused", async () => {
  const sharedSecret = new SignJWT(valid).setProtectedHeader({ alg: "HS256" });
  for (const [token, cause] of [
    ["opaque", "not a JWT"],
    [new UnsecuredJWT(valid).encode(), "needs an asymmetric signature"],
    [await sharedSecret.sign(new Uint8Array(32)), "HS256, a shared secret"],
    [await (await createSigner("ES256", "k1")).sign({}), "signature is not valid"],
    [await (await createSigner("ES256", "k2")).sign({}), "not among its issuer's keys"],
  ]) {
    await expect(verifyUserToken(envWith({}), token)).rejects.toMatchObject(refused(cause));
  }
});

test("one issuer's key cannot sign for another issuer", async () => {
  const other = await createSigner("ES256", "k1");
  const AUTH_ISSUERS = [
    { issuer: ISSUER, audience: "app", jwks: signer.jwks, tenant: "acme" },
    { issuer: "other", audience: "app", jwks: other.jwks, tenant: "globex" },
  ];
  const verifying = verifyUserToken({ ...env, AUTH_ISSUERS }, await other.sign({}));
  await expect(verifying).rejects.toMatchObject(refused("signature is not valid"));
});

test("a withdrawn key stops working within ten minutes, even if its issuer is down", async () => {
  using fetched = vi.spyOn(globalThis, "fetch");
  fetched.mockImplementation(async () => Response.json(signer.jwks));
  const remote = envWith({ jwks: undefined, jwksUrl: `${ISSUER}/keys` });
  const token = await signer.sign({ exp: NOW + 3600 });
  await verifyUserToken(remote, token);

  fetched.mockRejectedValue(new Error("down"));
  vi.setSystemTime((NOW + 599) * 1000);
  await expect(verifyUserToken(remote, token)).resolves.toMatchObject({ principalId: "user-1" });
  vi.setSystemTime((NOW + 600) * 1000);
  await expect(verifyUserToken(remote, token)).rejects.toMatchObject({ code: "unavailable" });
});

test("with no rolesSeparator, a string that is a role's name is not split", async () => {
  await gatewayInWorker({
    version: 1,
    agents: { assistant: { attach: { secret: "BACKEND_KEY" }, tools: [] } },
    roles: { "Helpdesk admin": { permissions: [] }, admin: { permissions: [] } },
  });
  const rolesIn = async (entry, claim) => (await verify(entry, { roles: claim })).claimedRoles;
  expect(await rolesIn(roles, "Helpdesk admin")).toEqual(["Helpdesk admin"]);
  expect(await rolesIn(roles, "support admin")).toEqual(["support", "admin"]);
  const spaced = { ...roles, rolesSeparator: " " };
  expect(await rolesIn(spaced, "Helpdesk admin")).toEqual(["Helpdesk", "admin"]);
});

test.each([
  "https://gateway.example/v1/agents/crm/mcp",
  "http://localhost:8787/v1/agents/crm/mcp/",
  "https://example.com/gateway/v1/agents/%63rm/mcp?x=1",
  "/v1/agents/crm/mcp",
])("a token for %s is valid at that endpoint alone", async (aud) => {
  const token = await signer.sign({ aud, client_id: "app" });
  for (const entry of [{ audience: ["app", aud] }, { audienceClaim: "client_id" }]) {
    const verifyAt = (mcpAgent?) => verifyUserToken(envWith(entry), token, { mcpAgent });
    await expect(verifyAt("crm")).resolves.toMatchObject({ principalId: "user-1" });
    await expect(verifyAt("billing")).rejects.toMatchObject(refused("MCP endpoint"));
    await expect(verifyAt()).rejects.toMatchObject(refused("MCP endpoint"));
  }
});
