import { expect, test } from "vitest";
import { createKey, startGatewayFor, startProvider } from "./provider.ts";

const UUID = "11111111-2222-4333-8444-555555555555";
const DIRECTORY = "aaaabbbb-0000-4ccc-8111-dddd2222eeee";
const now = Math.floor(Date.now() / 1000);

// The entries are those of docs/reference/identity.md, with the provider's host replaced by loopback.
test.each([
  {
    name: "Auth0",
    issuerPath: "/",
    discoveryPath: "/.well-known/openid-configuration",
    keysPath: "/.well-known/jwks.json",
    entry: {
      audience: "https://api.example.com",
      tenantClaim: "org_id",
      rolesClaim: "https://example.com/roles",
    },
    claims: {
      sub: "auth0|0123456789abcdef",
      aud: ["https://api.example.com", "https://example.auth0.com/userinfo"],
      azp: "client-1",
      scope: "openid profile",
      org_id: "org_1",
      "https://example.com/roles": ["support", "not-in-the-bundle"],
    },
    tenantId: "org_1",
    roleIds: ["member", "support"],
  },
  ...[{ id: "org_1", slg: "acme", rol: "support" }, undefined].map((o) => ({
    name: o ? "Clerk" : "Clerk (no active organization)",
    issuerPath: "",
    keysPath: "/.well-known/jwks.json",
    entry: {
      audience: "https://app.example.com",
      audienceClaim: "azp",
      tenantClaim: "o.id",
      tenantFallback: "subject",
      rolesClaim: "o.rol",
      refuseClaims: { sts: "pending" },
    },
    claims: { sub: "user_1", azp: "https://app.example.com", nbf: now, fva: [7, -1], v: 2, o },
    tenantId: o ? "org_1" : "user:user_1",
    roleIds: o ? ["member", "support"] : ["member"],
  })),
  {
    name: "Cognito",
    issuerPath: "/us-east-1_example",
    discoveryPath: "/us-east-1_example/.well-known/openid-configuration",
    keysPath: "/us-east-1_example/.well-known/jwks.json",
    entry: { audience: "client-1", audienceClaim: "client_id", rolesClaim: "cognito:groups" },
    claims: {
      sub: UUID,
      client_id: "client-1",
      token_use: "access",
      scope: "aws.cognito.signin.user.admin",
      "cognito:groups": ["support"],
    },
    tenantId: "default",
    roleIds: ["member", "support"],
  },
  {
    name: "Entra",
    issuerPath: `/${DIRECTORY}/v2.0`,
    discoveryPath: `/${DIRECTORY}/v2.0/.well-known/openid-configuration`,
    keysPath: `/${DIRECTORY}/discovery/v2.0/keys`,
    entry: { audience: UUID, tenantClaim: "tid", rolesClaim: "roles" },
    claims: {
      sub: "AAAAAA_x-1",
      aud: UUID,
      tid: DIRECTORY,
      nbf: now,
      roles: ["support"],
      ver: "2.0",
    },
    tenantId: DIRECTORY,
    roleIds: ["member", "support"],
  },
  {
    name: "Supabase",
    alg: "ES256",
    issuerPath: "/auth/v1",
    keysPath: "/auth/v1/.well-known/jwks.json",
    entry: {
      audience: "authenticated",
      tenantClaim: "app_metadata.tenant",
      rolesClaim: "app_metadata.roles",
    },
    claims: {
      sub: UUID,
      aud: "authenticated",
      role: "authenticated",
      aal: "aal1",
      app_metadata: { provider: "email", tenant: "acme", roles: ["support"] },
      user_metadata: { tenant: "globex" },
    },
    tenantId: "acme",
    roleIds: ["member", "support"],
  },
  {
    name: "Zitadel",
    issuerPath: "",
    discoveryPath: "/.well-known/openid-configuration",
    keysPath: "/oauth/v2/keys",
    entry: {
      audience: "300",
      tenantClaim: "urn:zitadel:iam:user:resourceowner:id",
      rolesClaim: "urn:zitadel:iam:org:project:roles",
    },
    claims: {
      sub: "200",
      aud: ["client-1", "300"],
      "urn:zitadel:iam:user:resourceowner:id": "100",
      "urn:zitadel:iam:org:project:roles": { support: { 100: "acme.example.com" } },
    },
    tenantId: "100",
    roleIds: ["member", "support"],
  },
  {
    name: "Cloudflare Access",
    issuerPath: "",
    keysPath: "/cdn-cgi/access/certs",
    entry: { audience: "0123abcd", tenant: "acme" },
    claims: { sub: UUID, aud: ["0123abcd"], email: "user-1@example.com", type: "app", nbf: now },
    tenantId: "acme",
    roleIds: ["member"],
  },
])("a token shaped like those of $name names its user, tenant and roles", async (shape) => {
  const [provider, key] = await Promise.all([startProvider(), createKey(shape.alg)]);
  const issuer = provider.url + shape.issuerPath;
  const jwksUrl = provider.url + shape.keysPath;
  provider.documents.set(shape.keysPath, { keys: [key.jwk] });
  if (shape.discoveryPath)
    provider.documents.set(shape.discoveryPath, { issuer, jwks_uri: jwksUrl });
  const keys = shape.discoveryPath ? {} : { jwksUrl };
  const { identify } = await startGatewayFor({
    issuer,
    ...keys,
    rolesSeparator: null,
    ...shape.entry,
  });

  const context = await identify(await key.sign({ iss: issuer, ...shape.claims }));

  expect(context).toMatchObject({ principalId: shape.claims.sub, tenantId: shape.tenantId });
  expect(context.roleIds.toSorted()).toEqual(shape.roleIds);
});

test("a Clerk session that is still pending opens no run, whatever the entry says", async () => {
  const key = await createKey();
  const issuer = "https://clerk.example.com";
  const { identify } = await startGatewayFor({
    issuer,
    audience: "app",
    jwks: { keys: [key.jwk] },
  });
  const withStatus = async (sts) =>
    identify(await key.sign({ iss: issuer, aud: "app", sub: "user_1", sts }));

  expect(await withStatus("active")).toMatchObject({ principalId: "user_1" });
  expect(await withStatus("pending")).toMatchObject({ status: 401 });
});
