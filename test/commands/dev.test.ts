import { readFile, rename, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { parseEnv } from "node:util";
import { attach } from "countersign/guard";
import { expect, onTestFinished, test } from "vitest";
import { ROOT } from "../../scripts/lib/wrangler.ts";
import { close, freePort, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { findGaps } from "../../src/cli/dev/variables.ts";
import { writeEnvFile } from "../../src/cli/dev/wrangler.ts";
import { countersign, folderWith } from "../support/cli.ts";
import { startProcess } from "../support/process.ts";
import { readReply, send } from "../support/request.ts";

const template = await readFile(join(ROOT, "templates/countersign.yaml"), "utf8");
const get = async (url, token) => readReply(await send("GET", url, { token }));

async function startDev(cwd, port) {
  const args = [join(ROOT, "src/cli/main.ts"), "dev", "--port", String(port)];
  const dev = startProcess(process.execPath, args, { cwd });
  onTestFinished(async () => void (await dev.stop()));
  await dev.printed(/Ctrl-C/);
  return dev;
}

test("dev serves a bundle, publishes each save, and keeps its keys across a restart", {
  timeout: 240_000,
}, async () => {
  const cwd = await folderWith({ "countersign.yaml": template });
  const port = await freePort();
  const url = loopbackUrl(port);
  const dev = await startDev(cwd, port);
  const variables = async () =>
    parseEnv(await readFile(join(cwd, await dev.printed(/They are in (\S+)/)), "utf8"));
  const { COUNTERSIGN_URL, COUNTERSIGN_BACKEND_KEY: key, USER_TOKEN } = await variables();
  expect(dev.output()).toContain(`COUNTERSIGN_URL=${url}\n  COUNTERSIGN_BACKEND_KEY=${key}\n`);
  async function visibleTools() {
    const options = { url: COUNTERSIGN_URL, key, token: USER_TOKEN };
    await using run = await attach({ ...options, agent: "assistant", threadId: "t1" });
    return await run.discover(["lookup_order", "refund_order"]);
  }
  expect(await visibleTools()).toEqual(["lookup_order", "refund_order"]);

  const asked = ["token", "--port", String(port), "--sub", "user-7", "--roles", "member, other"];
  const { stdout } = await countersign(asked);
  expect(stdout).toMatch(/^[\w-]+\.[\w-]+\.[\w-]+\n$/);
  const token = stdout.trim();
  const claims = JSON.parse(Buffer.from(token.split(".")[1], "base64url").toString());
  expect(claims).toMatchObject({ sub: "user-7", roles: ["member", "other"] });

  async function save(text) {
    await writeFile(join(cwd, "draft"), text);
    await rename(join(cwd, "draft"), join(cwd, "countersign.yaml"));
  }
  await save(template.replace("defaultRoles: [member]", "defaultRoles: [membr]"));
  await dev.printed(/countersign.yaml:\d+:\d+: error: .*did you mean "member"[\s\S]*Nothing was/);
  expect(await visibleTools()).toHaveLength(2);

  const model = 'model: {openai: {url: "https://model.invalid", key: {secret: BACKEND_MODEL}}}';
  await save(
    template
      .replace("[lookup_order, refund_order]", "[refund_order]")
      .replace("authorizeTimeout: 5m", model),
  );
  await dev.printed(/BACKEND_MODEL is not set[\s\S]*version 2[\s\S]*OPENAI_BASE_URL/);
  expect((await variables()).OPENAI_BASE_URL).toBe(`${url}/v1/agents/assistant/openai`);
  expect(await visibleTools()).toEqual(["refund_order"]);

  await writeFile(join(cwd, ".dev.vars"), "BACKEND_MODEL=a$b'c\n");
  await dev.printed(/version 3/);
  const adminToken = await dev.printed(/COUNTERSIGN_TOKEN=(\w+)/);
  const { body } = await get(`${url}/v1/admin/diagnostics`, adminToken);
  expect(body.findings.filter(({ status }) => status !== "ok")).toEqual([]);

  expect(await dev.stop("SIGINT")).toBe(0);
  const restarted = await startDev(cwd, port);
  expect((await get(`${url}/v1/me`, token)).status).toBe(200);
  expect(await visibleTools()).toEqual(["refund_order"]);
  expect(dev.output() + restarted.output()).not.toContain("earlier tokens");

  await restarted.stop("SIGINT");
  const occupant = createServer();
  const issuerPort = await listen(occupant, Number(new URL(claims.iss).port));
  onTestFinished(() => close(occupant));
  expect((await startDev(cwd, port)).output()).toMatch(
    new RegExp(`port ${issuerPort} .*earlier tokens`),
  );
});

test("dev names a missing or faulty bundle, and a busy port", async () => {
  const occupant = createServer();
  const port = String(await listen(occupant));
  onTestFinished(() => close(occupant));
  const cwd = await folderWith({ "good.yaml": template, "bad.yaml": "version: 2\n" });
  const dev = (...args) => countersign(["dev", "--port", port, ...args], { cwd });

  expect(await dev()).toMatchObject({ code: 2, stderr: expect.stringContaining("no such file") });
  expect(await dev("bad.yaml")).toMatchObject({ code: 1, stdout: expect.stringContaining(":1:") });
  expect((await dev("good.yaml")).stderr).toContain(`port ${port} is already in use`);
});

test("token prints nothing when dev is not running", async () => {
  const { code, stdout, stderr } = await countersign(["token", "--port", String(await freePort())]);
  expect([code, stdout, stderr]).toEqual([2, "", expect.stringContaining("is not running")]);
});

test("token blames --sub for an empty one", async () => {
  const port = String(await freePort());
  const { code, stderr } = await countersign(["token", "--port", port, "--sub", ""]);
  expect([code, stderr]).toEqual([2, expect.stringMatching(/--sub.*must not be empty/)]);
});

test("dev warns of the secrets that Slack and the audit sink lack", () => {
  const [botToken, signingSecret, Authorization] = ["BOT", "SIGNING", "SINK"].map((name) => ({
    secret: `BACKEND_${name}`,
  }));
  const gaps = findGaps(
    {
      version: 1,
      channels: { slack: { type: "slack", tenants: ["default"], botToken, signingSecret } },
      auditSink: { url: "https://sink.invalid", headers: { Authorization } },
    },
    { BACKEND_BOT: "set" },
  );
  expect(gaps).toEqual([
    "BACKEND_SIGNING is not set; add it to .dev.vars",
    "BACKEND_SINK is not set; add it to .dev.vars",
  ]);
});

test("backend.env keeps a key that has quotes in it", async () => {
  const path = join(await folderWith({}), "backend.env");
  const values = { A: "it's #1", B: `'a' "b" \\n`, C: "'a' `b`" };
  await writeEnvFile(path, values);
  expect(parseEnv(await readFile(path, "utf8"))).toEqual(values);
});
