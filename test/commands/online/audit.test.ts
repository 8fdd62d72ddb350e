import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { ROOT } from "../../../scripts/lib/wrangler.ts";
import { auditQuery } from "../../../src/server/http/queries.ts";
import { auditEvent } from "../../support/audit-event.ts";
import { storeEvents } from "../../support/audit-log.ts";
import { countersign } from "../../support/cli.ts";
import { type Gateway, startGateway } from "../../support/gateway.ts";
import { serve } from "../../support/mcp.ts";
import { shopBundle } from "../../support/shop.ts";

const START = Date.parse("2026-01-01T00:00:00Z");
const MANY = Array.from({ length: 2100 }, (_, n) =>
  auditEvent("big", `e${n}`, {
    at: new Date(START + n * 1000).toISOString(),
    principalId: `u${n % 3}`,
  }),
);

/** What somebody wrote, and the cell that it becomes. */
const CELLS = [
  ['=HYPERLINK("x")', `'=HYPERLINK("x")`],
  [" +1+1", "' +1+1"],
  ["-2+3", "'-2+3"],
  ["@SUM(A1)", "'@SUM(A1)"],
  ["a;=1+1", "a;'=1+1"],
  ["108234567890123456789", "'108234567890123456789"],
  ["1e5", "'1e5"],
  ["\t=1\r\n\u001b[2J\u009b\u202e", "\\u0009=1\\u000d\\u000a\\u001b[2J\\u009b\\u202e"],
  ['Zoë said "no", twice', 'Zoë said "no", twice'],
];
const ODD = CELLS.map(([reason], n) =>
  auditEvent("odd/1", `e${n}`, {
    at: new Date(START - 60_000 + n).toISOString(),
    reason,
    input: { reason },
  }),
);

let gateway: Gateway;
beforeAll(async () => {
  gateway = await startGateway({ bundle: shopBundle() });
  await storeEvents(gateway, [...ODD, ...MANY]);
});
afterAll(() => gateway.stop());

const envOf = (url = gateway.url) => ({
  COUNTERSIGN_URL: url,
  COUNTERSIGN_TOKEN: gateway.adminToken,
});
const audit = (flags: string, url?: string) =>
  countersign(["audit", ...flags.split(" ")], { env: envOf(url) });
const eventsIn = (lines: string) =>
  lines
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));

function startAudit(flags: string, url?: string) {
  const args = [join(ROOT, "src/cli/main.ts"), "audit", ...flags.split(" ")];
  const child = spawn(process.execPath, args, { env: envOf(url) });
  onTestFinished(() => void child.kill());
  const seen = { stderr: "" };
  child.stderr.on("data", (chunk) => {
    seen.stderr += chunk;
  });
  return { child, seen };
}

/** Stands between the command and the gateway. A request that `refuses` picks gets a 403 or 503. */
async function startProxy(refuses: (nth: number) => string | undefined) {
  let requests = 0;
  const proxy = await serve(async (request, response) => {
    const code = refuses(++requests);
    const reply = code
      ? { status: code === "forbidden" ? 403 : 503, body: { error: { code, message: "no" } } }
      : await gateway.request("GET", request.url, { token: gateway.adminToken });
    response.writeHead(reply.status).end(JSON.stringify(reply.body));
  });
  onTestFinished(proxy.stop);
  return { url: new URL(proxy.url).origin, requests: () => requests };
}

test("an export has every page once, across a passing failure, with progress apart", async () => {
  const { url } = await startProxy((nth) => (nth === 2 ? "unavailable" : undefined));
  const { stdout, stderr } = await audit("--tenant big --format jsonl", url);
  expect(eventsIn(stdout)).toEqual(MANY);
  expect(stderr).toMatch(
    /^1000 events so far.*Trying again.*2100 events of the tenant "big"\.\n$/s,
  );
});

test("an export that is cut short fails, and says how to get the rest", async () => {
  const { url } = await startProxy((nth) => (nth === 2 ? "forbidden" : undefined));
  const cut = await audit("--tenant big --format jsonl", url);
  expect(cut.code).toBe(1);
  const rest = await audit(`--tenant big --json ${cut.stderr.match(/--after \w+/)}`);
  expect([...eventsIn(cut.stdout), ...JSON.parse(rest.stdout).events]).toEqual(MANY);
});

test("filters, order and limit reach the route", async () => {
  const filters = "--kind denied --principal-id u1 --until 2026-01-01T00:00:10Z";
  const { stdout } = await audit(`--tenant big ${filters} --order newest --limit 2 --json`);
  expect(JSON.parse(stdout)).toMatchObject({ events: [MANY[7], MANY[4]], more: true });
});

test("it has an option for each of the route's parameters", async () => {
  const { stdout } = await audit("--help");
  for (const name of Object.keys(auditQuery.shape)) {
    expect(stdout).toContain(
      `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)} <`,
    );
  }
});

test("a refusal leaves the output empty", async () => {
  const refused = await audit("--since yesterday --format csv");
  expect(refused).toEqual({ code: 1, stdout: "", stderr: expect.stringContaining("ISO 8601") });
});

test("CSV cells stay text", async () => {
  const { stdout } = await audit("--tenant odd/1 --format csv");
  expect(stdout).toMatch(/^\uFEFF"id",/);
  const rows = parse(stdout, { bom: true, columns: true });
  expect(rows.map(({ reason }) => reason)).toEqual(CELLS.map(([, cell]) => cell));
  expect(rows[0]).toMatchObject({ at: ODD[0].at, resourceId: "refund_order", policyVersion: "1" });
  expect(JSON.parse(rows[7].input)).toEqual(ODD[7].input);
});

test.each(["--format text", "--format jsonl", "--json"])(
  "%s cannot drive the terminal",
  async (flag) => {
    const { stdout } = await audit(`--tenant odd/1 ${flag}`);
    expect(stdout).toContain("\\u009b\\u202e");
    expect(stdout.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\p{Cf}]/u);
  },
);

test("a reader that stops holds up the next page, and one that leaves ends it quietly", async () => {
  const proxy = await startProxy(() => undefined);
  const { child, seen } = startAudit("--tenant big --format jsonl", proxy.url);
  await once(child.stdout, "readable");
  child.stdout.destroy();
  expect(await once(child, "close")).toEqual([0, null]);
  expect(seen.stderr).toMatch(/^(1000 events so far.*\n)?$/);
  expect(proxy.requests()).toBeLessThan(3);
});

test("--follow prints an event that comes later", async () => {
  await gateway.setMember("live", "first", ["support"]);
  const { child } = startAudit("--tenant live --since 1h --follow --json");
  expect(eventsIn(String(await once(child.stdout, "data")))).toMatchObject([
    { resource: { id: "first" } },
  ]);
  const later = once(child.stdout, "data");
  await gateway.setMember("live", "second", ["support"]);
  expect(eventsIn(String(await later))).toMatchObject([{ resource: { id: "second" } }]);
});
