import { env } from "cloudflare:workers";
import { expect, test } from "vitest";
import { backendSecret, settingsOf } from "../../src/server/settings/settings.ts";

const a = { issuer: "https://a.example", audience: "app" };
const b = { issuer: "https://b.example", audience: "app" };
const issuers = (...entries: object[]) => ({ AUTH_ISSUERS: JSON.stringify(entries) });
const unavailable = (cause: string) =>
  expect.objectContaining({
    code: "capability_unavailable",
    message: expect.stringContaining(cause),
  });

test.each([
  [{ DB: undefined }, "DB: must be bound to a D1 database"],
  [{ CONVERSATIONS: "text" }, "CONVERSATIONS: must be bound"],
  [{ TENANTS: undefined }, "TENANTS: must be bound"],
  [{ ADMIN_TOKEN: undefined }, "ADMIN_TOKEN: is required"],
  [{ ADMIN_TOKEN: " \n" }, "ADMIN_TOKEN: must not be empty"],
  [{ RUN_TOKEN_SECRET: 1234 }, "RUN_TOKEN_SECRET: expected string"],
  [{ ALLOWED_ORIGINS: "app.example" }, "ALLOWED_ORIGINS[0]: must be an origin"],
  [{ ALLOWED_ORIGINS: "https://a.example,https://b.example/chat" }, "ALLOWED_ORIGINS[1]"],
  [{ ALLOWED_ORIGINS: "https://*.example" }, "no path or wildcard"],
  [{ AUTH_ISSUERS: undefined }, "AUTH_ISSUERS: is required"],
  [{ AUTH_ISSUERS: "[{" }, "AUTH_ISSUERS: is not valid JSON"],
  [{ AUTH_ISSUERS: JSON.stringify(a) }, "AUTH_ISSUERS: expected array, received object"],
  [{ AUTH_ISSUERS: "[null, 1]" }, "AUTH_ISSUERS[0]: expected object"],
  [issuers(), "at least one issuer"],
  [issuers({ issuer: a.issuer }), "AUTH_ISSUERS[0].audience: is required"],
  [issuers({ ...a, tenantclaim: "org" }), "tenantclaim"],
  [issuers({ ...a, issuer: "acme" }), "issuer: must be an https URL"],
  [issuers({ ...a, jwksUrl: "http://a.example/keys" }), "jwksUrl: must be an https URL"],
  [issuers({ ...a, jwks: { keys: [{ kty: "oct", k: "AA" }] } }), "must be a public key"],
  [issuers({ ...a, jwks: { keys: [{ kty: "EC", d: "AA" }] } }), "must be a public key"],
  [issuers({ ...a, jwks: { keys: [{ kty: "EC" }] }, jwksUrl: a.issuer }), "both jwks and jwksUrl"],
  [issuers({ ...a, tenant: "*" }), 'reserved "*"'],
  [issuers({ ...a, tenant: "user:1" }), 'reserved "user:"'],
  [issuers({ ...a, tenantFallback: "subject" }), "tenantFallback: needs tenantClaim"],
  [issuers(a, { ...a, subjectPrefix: "x" }), "repeats the issuer of AUTH_ISSUERS[0]"],
  [issuers(a, b), "AUTH_ISSUERS[1]: could name the same principal as AUTH_ISSUERS[0]"],
  [issuers(a, { ...b, subjectPrefix: "b|" }), "same principal"],
  [issuers({ ...a, subjectPrefix: "ab" }, { ...b, subjectPrefix: "a" }), "same principal"],
  [issuers(a, { ...b, tenant: "default" }), "same principal"],
  [issuers({ ...a, tenant: "acme" }, { ...b, tenantClaim: "org" }), "same principal"],
  [issuers(a, { issuer: 7 }), "AUTH_ISSUERS[1].issuer: expected string"],
])("a bad setting is named with its cause (%#: $1)", (vars, cause) => {
  expect(() => settingsOf({ ...env, ...vars })).toThrow(unavailable(cause));
});

test.each([
  issuers({ ...a, subjectPrefix: "a|" }, { ...b, subjectPrefix: "b|" }),
  issuers({ ...a, tenant: "acme" }, { ...b, tenant: "globex" }),
])("two issuers are accepted once they cannot name the same principal (%#)", (vars) => {
  expect(settingsOf({ ...env, ...vars }).issuers).toHaveLength(2);
});

test("a long list of faults in one setting hides no other setting", () => {
  const vars = { ...issuers(...Array(30).fill({})), RUN_TOKEN_SECRET: undefined };
  expect(() => settingsOf({ ...env, ...vars })).toThrow(unavailable("RUN_TOKEN_SECRET"));
});

test("settings read the same as people really write them", () => {
  const clean = settingsOf({
    ...env,
    AUTH_ISSUERS: [a],
    ADMIN_TOKEN: "short",
    ALLOWED_ORIGINS: "https://app.example,capacitor://localhost",
  });
  const untidy = settingsOf({
    ...env,
    AUTH_ISSUERS: `\ufeff${JSON.stringify([a], null, 2)}\r\n`,
    ADMIN_TOKEN: "short\n",
    ALLOWED_ORIGINS: " https://App.example:443/ , capacitor://localhost,",
  });
  expect(untidy).toEqual(clean);
  expect(clean.allowedOrigins).toEqual(["https://app.example", "capacitor://localhost"]);
});

test("a bundle reaches BACKEND_* secrets and no others", () => {
  expect(backendSecret({ ...env, BACKEND_A: "key\n" }, "BACKEND_A")).toBe("key");
  expect(() => backendSecret(env, "BACKEND_A")).toThrow(unavailable("BACKEND_A is not set"));
  expect(() => backendSecret({ ...env, BACKEND_A: "" }, "BACKEND_A")).toThrow("is not set");
  expect(() => backendSecret(env, "ADMIN_TOKEN")).toThrow(unavailable("only BACKEND_*"));
});
