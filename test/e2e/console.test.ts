import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { issuersSchema } from "../../src/server/settings/issuers.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";

const entry = { issuer: "https://login.test/realm", audience: "countersign" };
const client = { clientId: "console", tokenOrigin: "https://tokens.test" };

let assets: string;
let gateway: Gateway;

beforeAll(async () => {
  assets = await mkdtemp(join(tmpdir(), "countersign-assets-"));
  await mkdir(join(assets, "console/assets"), { recursive: true });
  await writeFile(join(assets, "console/index.html"), "<!doctype html>");
  await writeFile(join(assets, "console/assets/index-1.js"), "");
  const AUTH_ISSUERS = [
    { ...entry, tenant: "a", console: client },
    { ...entry, tenant: "b", issuer: "https://machines.test" },
  ];
  gateway = await startGateway({ assets, vars: { AUTH_ISSUERS } });
});

afterAll(async () => {
  await gateway?.stop();
  await rm(assets, { recursive: true, force: true });
});

test("the page may load only its own files, and reach only the issuers that it signs in with", async () => {
  const { status, headers } = await gateway.request("GET", "/console");
  expect(status).toBe(200);
  expect(headers.get("cache-control")).toBe("no-store");
  expect(headers.get("content-security-policy")?.split("; ")).toEqual(
    expect.arrayContaining([
      "default-src 'none'",
      "script-src 'self'",
      "style-src 'self'",
      "connect-src 'self' https://login.test https://tokens.test",
      "frame-ancestors 'none'",
    ]),
  );
});

test("a script is cached for good, and a missing one is not", async () => {
  const found = await gateway.request("GET", "/console/assets/index-1.js");
  expect(found.headers.get("cache-control")).toContain("immutable");
  const missing = await gateway.request("GET", "/console/assets/index-2.js");
  expect([missing.status, missing.headers.get("cache-control")]).toEqual([404, null]);
});

test("anybody may learn where to sign in, but not who they are", async () => {
  expect((await gateway.request("GET", "/v1/sign-in")).body.issuers).toEqual([
    {
      issuer: entry.issuer,
      label: "login.test",
      clientId: "console",
      scope: "openid",
      parameters: {},
      token: "access",
    },
  ]);
  expect((await gateway.request("GET", "/v1/me")).status).toBe(401);
});

test.each([
  [{ scope: "profile" }, "scope"],
  [{ parameters: { code_challenge_method: "plain" } }, "parameters"],
  [{ tokenOrigin: "https://tokens.test; script-src *" }, "tokenOrigin"],
  [{ tokenOrigin: "https://tokens.test/token" }, "tokenOrigin"],
])("the console setting %j is refused", (change, key) => {
  const { error } = issuersSchema.safeParse([{ ...entry, console: { ...client, ...change } }]);
  expect(error?.issues.map(({ path }) => path.slice(1, 3))).toEqual([["console", key]]);
});

test.each([
  ["binding", () => undefined, "[assets] section"],
  ["built files", () => join(assets, "console/assets"), "npm run build"],
])("without the console's %s, the gateway works and says why", async (_, folder, advice) => {
  const bare = await startGateway({ assets: folder() });
  onTestFinished(bare.stop);
  expect((await bare.request("GET", "/health")).status).toBe(200);
  expect(await bare.request("GET", "/console/")).toMatchObject({
    status: 503,
    body: { error: { code: "capability_unavailable", message: expect.stringContaining(advice) } },
  });
});
