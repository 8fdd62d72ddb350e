import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { parseEnv } from "node:util";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { ROOT } from "../../scripts/lib/wrangler.ts";
import { close, freePort, listen } from "../../src/cli/dev/loopback.ts";
import { type Started, startProcess } from "../support/process.ts";
import { readReply, send } from "../support/request.ts";

const start = (PORT: string) =>
  startProcess(process.execPath, ["scripts/start.ts"], {
    cwd: ROOT,
    env: { ...process.env, PORT },
  });

const get = async (url: string, token?: string) => readReply(await send("GET", url, { token }));

function paste(command: string) {
  const shell = startProcess("sh", ["-c", `exec ${command}`]);
  onTestFinished(async () => void (await shell.stop()));
  return shell;
}

describe("npm start", () => {
  let demo: Started;
  let page: string;
  let ordersUrl: string;
  let issuer: string;
  let ask: string;
  let answer: string;

  beforeAll(async () => {
    demo = start("0");
    await demo.printed(/Ctrl-C/);
    page = await demo.printed(/chat page: (\S+)/);
    ordersUrl = await demo.printed(/orders: (\S+)/);
    [ask, answer] = demo.output().match(/curl .*/g) as [string, string];
    issuer = (await get(`${page}demo.json`)).body.issuer;
  });

  afterAll(() => demo.stop());

  const refunds = async () => (await get(ordersUrl)).body.orders[0].refunds;
  const heldId = (stream: Started) => stream.printed(/"authorizationId":"(auth_\w+)"/);

  test("serves the chat page at the printed address", async () => {
    const reply = await get(page);
    expect(reply.status).toBe(200);
    expect(reply.headers.get("content-type")).toContain("text/html");
  });

  test("serves the console at the printed address, through the Worker", async () => {
    const reply = await get(await demo.printed(/console: (\S+)/));
    expect(reply.status).toBe(200);
    expect(reply.headers.get("content-security-policy")).toContain(`connect-src 'self' ${issuer}`);
  });

  test("the first printed command holds a refund, and the second makes it run once", async () => {
    const stream = paste(ask);
    const allow = answer.replace("AUTHORIZATION_ID", await heldId(stream));
    expect(await refunds()).toEqual([]);

    expect(await paste(allow).printed(/HTTP\/1.1 (\d+)/)).toBe("204");
    await stream.printed(/"type":"done"/);
    expect(await stream.exited).toBe(0);
    expect(await paste(allow).printed(/HTTP\/1.1 (\d+)/)).toBe("409");
    expect(await refunds()).toEqual([240]);
  });

  test("interrupting curl denies its refund, as the printed ADMIN_TOKEN can read", async () => {
    const settings = await readFile(await demo.printed(/ADMIN_TOKEN.* is in (.+)/), "utf8");
    const before = await refunds();
    const stream = paste(ask);
    const authorizationId = await heldId(stream);
    await stream.stop("SIGINT");

    const audit = () => get(`${page}v1/admin/tenants/demo/audit`, parseEnv(settings).ADMIN_TOKEN);
    await expect
      .poll(async () => (await audit()).body.events, { timeout: 40_000, interval: 250 })
      .toContainEqual(expect.objectContaining({ authorizationId, code: "connection_closed" }));
    expect(await refunds()).toEqual(before);
  });

  test("the demo issuer signs in only demo accounts, and for no other site", async () => {
    const signIn = (account: string, origin: string) =>
      send("POST", `${issuer}/demo/token`, { body: { account }, headers: { origin } });
    const { origin } = new URL(page);

    const own = await signIn("demo-manager", origin);
    expect(own.status).toBe(200);
    expect(own.headers.get("access-control-allow-origin")).toBe(origin);
    expect((await signIn("user-1", origin)).status).toBe(400);

    const foreign = await signIn("demo-manager", "https://elsewhere.test");
    expect(foreign.status).toBe(403);
    expect(foreign.headers.get("access-control-allow-origin")).toBeNull();
  });

  test("Ctrl-C leaves nothing listening", async () => {
    expect(await demo.stop("SIGINT")).toBe(0);
    for (const url of [page, ordersUrl, issuer]) {
      const port = Number(new URL(url).port);
      await expect(freePort(port)).resolves.toBe(port);
    }
  });
});

test("a busy port gets a message that names it", async () => {
  const occupant = createServer();
  const port = await listen(occupant);
  onTestFinished(() => close(occupant));

  const demo = start(String(port));
  expect(await demo.exited).toBe(1);
  expect(demo.output()).toContain(`port ${port} is already in use`);
});

test.each(["http", "70000", "-1"])("PORT=%s is refused as no port", async (value) => {
  const demo = start(value);
  expect(await demo.exited).toBe(1);
  expect(demo.output()).toContain(`PORT must be a number from 0 to 65535, and is "${value}"`);
});
