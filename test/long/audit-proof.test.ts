import { cp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { generateKeys, openStatement, readPublicKey } from "../../src/cli/audit/keys.ts";
import { readExport } from "../../src/cli/audit/sealed-log.ts";
import { verifyLog } from "../../src/tooling/audit/verify.ts";
import { auditEvent } from "../support/audit-event.ts";
import { auditCommand, storeEvents, verifyLive } from "../support/audit-log.ts";
import { countersign, folderWith } from "../support/cli.ts";
import { startGateway } from "../support/gateway.ts";
import { serve } from "../support/mcp.ts";
import { newChat, shopBundle } from "../support/shop.ts";

const DAY = 86_400_000;
const { privateKey, publicKey } = generateKeys();
const [EVENTS, STATEMENTS] = ["events-000001.ndjson", "checkpoints.jws"];

/** Each tenant has `count` events on each of the days ago. */
async function startWith(daysAgo: number[], count: number, options = {}) {
  const vars = { AUDIT_SIGNING_KEY: privateKey, ...options.vars };
  const gateway = await startGateway({ ...options, vars });
  onTestFinished(() => gateway.stop());
  for (const days of daysAgo) await addDay(gateway, days, count);
  return gateway;
}

function addDay(gateway, days, count) {
  const start = Date.now() - days * DAY;
  const events = ["acme", "other"].flatMap((tenant) =>
    Array.from({ length: count }, (_, n) =>
      auditEvent(tenant, `${tenant}-${days}-${n}`, {
        at: new Date(start + n).toISOString(),
        approverId: "ann",
        input: { amount: 100 + n, note: "é\u2028\ud800" },
      }),
    ),
  );
  return storeEvents(gateway, events);
}

async function exportOf(gateway, tenant = "acme") {
  const out = join(await folderWith(), "export");
  expect(await auditCommand(gateway, "export", "--tenant", tenant, "--out", out)).toMatchObject({
    code: 0,
  });
  return out;
}

const verifyFolder = (folder, ...more) =>
  countersign(["audit", "verify", folder, "--key", publicKey, ...more]);
const run = (gateway, sql) => gateway.db.prepare(sql).run();
const problemsAt = async (gateway, ...more) =>
  (await verifyLive(gateway, "acme", [publicKey], ...more)).problems.map(({ message }) => message);

describe("an export", () => {
  test("verifies with no network, however it was copied, and shows nothing of another tenant", async () => {
    const gateway = await startWith([5, 3], 1200);
    await gateway.seal();
    const folder = await exportOf(gateway);
    expect(await readdir(folder)).toEqual([STATEMENTS, EVENTS]);
    const statements = (await readFile(join(folder, STATEMENTS), "utf8")).trim().split("\n");
    const signed = statements.map((jws) => Buffer.from(jws.split(".")[1], "base64url"));
    expect([signed, await readFile(join(folder, EVENTS))].join()).not.toContain("other");
    expect((await verifyFolder(folder)).stdout).toMatch(
      /^Verified 2400 events of the tenant "acme"/,
    );

    for (const name of [EVENTS, STATEMENTS]) {
      const text = await readFile(join(folder, name), "utf8");
      await writeFile(join(folder, name), `\uFEFF${text.replaceAll("\n", "\r\n")}\r\n`);
      await writeFile(join(folder, `._${name}`), "macOS");
    }
    expect((await verifyFolder(folder)).code).toBe(0);
    expect((await verifyFolder(folder, "--tenant", "other")).code).toBe(1);
    const misplaced = await countersign([
      "audit",
      "--tenant",
      "other",
      "verify",
      folder,
      "--key",
      publicKey,
    ]);
    expect(misplaced.stderr).toContain('put --tenant after "verify"');
    const again = await auditCommand(gateway, "export", "--out", folder);
    expect([again.code, again.stderr]).toEqual([2, expect.stringContaining("is not empty")]);
  });

  test("that breaks off leaves nothing, and only a search is told of --after", async () => {
    const large = auditEvent("acme", "e1", { reason: "x".repeat(1_100_000) });
    const server = await serve(({ url }, response) => {
      const [status, body] = url.includes("/seal")
        ? [200, { sealing: true, size: 2, pruned: 0, through: "c2", statements: {} }]
        : url.includes("after=")
          ? [401, { error: { code: "unauthenticated", message: "the token has expired" } }]
          : [200, { events: [large, large], next: "c1", more: true }];
      response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify(body));
    });
    onTestFinished(() => server.stop());
    const gateway = { url: new URL(server.url).origin, adminToken: "token" };
    const out = await folderWith();
    const { stderr } = await auditCommand(gateway, "export", "--out", out);
    expect(stderr).toContain("the token has expired");
    expect([await readdir(out), stderr.includes("--after")]).toEqual([[], false]);
    expect((await auditCommand(gateway, "--format", "csv")).stderr).toContain(
      "--after c1 gives the rest",
    );
  });

  test("is refused after each of 1,000 random changes, and an event's is placed", {
    timeout: 240_000,
  }, async () => {
    const gateway = await startWith([40, 9, 7, 5, 3], 12, { vars: { AUDIT_RETENTION: "720h" } });
    await gateway.seal();
    const folder = await exportOf(gateway);
    const files = {};
    for (const name of [EVENTS, STATEMENTS])
      files[name] = (await readFile(join(folder, name), "utf8")).trim().split("\n");
    const keys = [readPublicKey(publicKey)];
    const verify = async () =>
      verifyLog({ ...(await readExport(folder)), open: (jws) => openStatement(jws, keys) });
    expect(await verify()).toMatchObject({ problems: [], events: 48, pruned: 12 });

    const CHANGES = {
      character(lines, at, n) {
        const place = n % lines[at].length;
        const other = String.fromCharCode(
          33 + ((lines[at].charCodeAt(place) - 32 + (n % 93)) % 94),
        );
        lines[at] = lines[at].slice(0, place) + other + lines[at].slice(place + 1);
      },
      lastCharacter: (lines, at, n) => CHANGES.character(lines, at, lines[at].length * (n + 1) - 1),
      remove: (lines, at) => lines.splice(at, 1),
      repeat: (lines, at, n) => lines.splice(n % lines.length, 0, lines[at]),
      add: (lines, at) => lines.splice(at, 0, JSON.stringify(auditEvent("acme", "forged"))),
      move: (lines, at, n) => lines.splice(n % lines.length, 0, ...lines.splice(at, 1)),
      cutTail: (lines, at) => lines.splice(at),
      cutHead: (lines, at) => lines.splice(0, at + 1),
    };
    const changes = fc.tuple(
      fc.constantFrom(EVENTS, EVENTS, STATEMENTS),
      fc.constantFrom(...Object.keys(CHANGES)),
      fc.nat(),
      fc.nat(99_999),
    );
    const property = fc.asyncProperty(changes, async ([name, change, place, n]) => {
      const lines = [...files[name]];
      const at = place % lines.length;
      CHANGES[change](lines, at, n);
      fc.pre(lines.join("\n") !== files[name].join("\n"));
      await writeFile(join(folder, name), lines.join("\n"));
      const { problems } = await verify();
      await writeFile(join(folder, name), files[name].join("\n"));
      expect(problems).not.toEqual([]);
      if (name === EVENTS && /character/i.test(change)) {
        expect(problems).toEqual([
          { where: `${EVENTS}:${at + 1}`, message: `event ${at + 13} was changed` },
        ]);
      }
    });
    await fc.assert(property, { seed: 17, numRuns: 1000 });
  });

  test("is refused without its last checkpoint and that one's events, or without its statements", async () => {
    const gateway = await startWith([5, 3], 2);
    await gateway.seal();
    const folder = await exportOf(gateway);
    const cut = join(folder, "../cut");
    await cp(folder, cut, { recursive: true });
    for (const [name, kept] of [
      [EVENTS, [0, 1]],
      [STATEMENTS, [0, 2]],
    ]) {
      const lines = (await readFile(join(cut, name), "utf8")).split("\n");
      await writeFile(join(cut, name), kept.map((at) => lines[at]).join("\n"));
    }
    expect((await verifyFolder(cut)).stdout).toContain(
      "the checkpoints of events 3 to 4 are missing",
    );
    await rm(join(folder, STATEMENTS));
    expect((await verifyFolder(folder)).code).toBe(1);
  });
});

describe("the live log", () => {
  test("shows each event that was changed, removed, added or moved in D1", async () => {
    const gateway = await startWith([9, 7, 5, 3], 5);
    await gateway.seal();
    expect(await verifyLive(gateway, "acme", [publicKey])).toMatchObject({
      code: 0,
      events: 20,
      unsealed: 0,
    });
    await run(
      gateway,
      `update audit_events set event = replace(event, '"ann"', '"bob"') where id = 'acme-9-1'`,
    );
    await run(gateway, "delete from audit_events where id = 'acme-7-4'");
    await run(gateway, "update audit_events set seq = seq + 2100 where id = 'acme-5-0'");
    await run(
      gateway,
      `insert into audit_events select seq + 500, json_set(event, '$.id', 'forged') from audit_events where id = 'acme-3-2'`,
    );
    const { code, problems } = await verifyLive(gateway, "acme", [publicKey]);
    expect([
      code,
      ...problems.map(({ where, message }) => `${where.split(" ")[0]}: ${message}`),
    ]).toEqual([
      1,
      "acme-9-1: event 2 was changed",
      "acme-5-1: event 10 was removed from before this",
      "acme-5-1: events were moved: event 11 belongs here",
      "forged: this event was added, or moved here",
    ]);
    expect((await verifyLive(gateway, "other", [publicKey])).code).toBe(0);
    expect((await verifyFolder(await exportOf(gateway))).code).toBe(1);
  });

  test("tells a pruned start from a deleted one, and from one that was made to look old", async () => {
    const gateway = await startWith([40, 35, 9, 5], 3);
    await gateway.seal();
    await gateway.restart({ AUDIT_RETENTION: "720h" });
    expect(await gateway.seal()).toMatchObject({ pruned: 12, failures: [] });
    const { stdout } = await auditCommand(
      gateway,
      "verify",
      "--tenant",
      "acme",
      "--key",
      publicKey,
    );
    expect(stdout).toMatch(/Verified 6 events.*Retention has deleted 6 events from before/s);

    const first = "(select min(through) from audit_checkpoints where tenant_id = 'acme')";
    await run(gateway, `delete from audit_events where tenant_id = 'acme' and seq <= ${first}`);
    await run(
      gateway,
      `update audit_checkpoints set through = 1 + (select pruned_through from audit_chains where tenant_id = 'acme') where through = ${first}`,
    );
    await run(gateway, "update audit_chains set oldest = 0");
    expect((await gateway.seal()).failures).toMatchObject([{ job: "pruned", code: "conflict" }]);
    await run(gateway, `delete from audit_checkpoints where through = ${first}`);
    expect(await problemsAt(gateway)).toEqual([
      "the checkpoints of events 7 to 9 are missing before this",
    ]);
  });

  test("shows a tail that was cut and sealed anew to whoever kept a checkpoint", async () => {
    const gateway = await startWith([5, 3], 3);
    await gateway.seal();
    const kept = ["--checkpoint", join(await exportOf(gateway), STATEMENTS)];
    await addDay(gateway, 1, 1);
    await gateway.seal();
    expect(await problemsAt(gateway, ...kept)).toEqual([]);

    await run(gateway, "delete from audit_checkpoints");
    await run(gateway, "delete from audit_chains");
    expect(await problemsAt(gateway)).toEqual(["this event was added: no checkpoint covers it"]);
    await run(gateway, "delete from audit_events where id like 'acme-3-%'");
    await run(gateway, "update audit_progress set seq = 0");
    await gateway.seal();
    expect(await problemsAt(gateway)).toEqual([]);
    expect(await problemsAt(gateway, ...kept)).toEqual([
      expect.stringContaining("its tail was cut"),
    ]);
    await addDay(gateway, 0.5, 5);
    await gateway.seal();
    expect(await problemsAt(gateway, ...kept)).toEqual([
      "the first 6 events are not those of the kept checkpoint",
    ]);
  });

  test("is not blamed for a kept checkpoint of another tenant", async () => {
    const gateway = await startWith([5], 3);
    await gateway.seal();
    const kept = ["--checkpoint", join(await exportOf(gateway, "other"), STATEMENTS)];
    expect(await problemsAt(gateway, ...kept)).toEqual([
      'this is about the tenant "acme", and the kept checkpoint about "other"',
    ]);
  });

  test("verifies across a change of key, with both keys and not with one", async () => {
    const gateway = await startWith([5], 3);
    await gateway.seal();
    const next = JSON.parse((await countersign(["audit", "keygen", "--json"])).stdout);
    await gateway.restart({ AUDIT_SIGNING_KEY: `${next.privateKey}\n` });
    await addDay(gateway, 3, 3);
    await gateway.seal();
    expect(await verifyLive(gateway, "acme", [publicKey, next.publicKey])).toMatchObject({
      code: 0,
      events: 6,
    });
    expect(await problemsAt(gateway)).toEqual([
      expect.stringContaining("pass each one with --key"),
    ]);
    const wrong = await auditCommand(gateway, "verify", "--key", next.privateKey);
    expect([wrong.code, wrong.stderr.includes(next.privateKey)]).toEqual([2, false]);
  });

  test.for([false, true])(
    "verifies after an outage of D1, with rival sealers; through a queue: %s",
    async (queue) => {
      const gateway = await startWith([], 0, { bundle: shopBundle(), queue });
      const chat = await newChat(gateway);
      const agent = await chat.attach();
      async function refund() {
        const call = agent.attempt("refund_order", { amount: 5 });
        expect((await call.ask()).status).toBe("allowed");
        await call.report("paid");
      }
      await refund();
      await expect.poll(chat.story).toHaveLength(2);
      const sealed = await Promise.all([gateway.seal(), gateway.seal(), gateway.seal()]);
      expect(sealed.reduce((sum, it) => sum + it.sealed, 0)).toBe(3);

      await run(gateway, "alter table audit_events rename to away");
      await refund();
      await expect.poll(() => gateway.logs.join()).toContain("d1_failed");
      expect((await gateway.seal()).failures).toMatchObject([{ job: "sealed" }]);
      await run(gateway, "alter table away rename to audit_events");
      await expect.poll(chat.story, { timeout: 40_000 }).toHaveLength(4);
      const verify = () => verifyLive(gateway, chat.who.tenant, [publicKey]);
      expect(await verify()).toMatchObject({ code: 0, events: 2, unsealed: 2 });
      await gateway.seal();
      expect(await verify()).toMatchObject({ code: 0, events: 4, unsealed: 0 });
    },
  );

  test("is sealed in rounds of a bounded size, however large its events are", async () => {
    const gateway = await startWith([], 0);
    const input = { text: "x".repeat(900_000) };
    for (let n = 0; n < 24; n++) {
      const at = new Date(Date.now() - DAY + n).toISOString();
      await storeEvents(gateway, [auditEvent("acme", `large-${n}`, { at, input })]);
    }
    expect(await gateway.seal()).toMatchObject({ sealed: 24, failures: [] });
    const rounds = "select count(distinct round_end) as n from audit_checkpoints";
    expect(await gateway.db.prepare(rounds).first("n")).toBe(2);
  });

  test("has nothing to verify for a mistyped tenant, or before the first sealing", async () => {
    const gateway = await startWith([5], 3);
    const refusal = (cause) => ({ code: 2, error: { message: expect.stringMatching(cause) } });
    expect(await verifyLive(gateway, "acme", [publicKey])).toMatchObject(
      refusal(/nothing to verify.*3 events/),
    );
    await gateway.seal();
    expect(await verifyLive(gateway, "acne", [publicKey])).toMatchObject(
      refusal(/nothing to verify.*"acne".*--tenant/),
    );
    expect(await verifyFolder(await exportOf(gateway, "acne"))).toMatchObject({
      code: 2,
      stdout: "",
    });
    await gateway.restart({ AUDIT_RETENTION: "24h" });
    await gateway.seal();
    expect(await verifyLive(gateway, "acme", [publicKey])).toMatchObject({ code: 0, pruned: 3 });
  });

  test("says how to turn sealing on, where it is off", async () => {
    const gateway = await startWith([], 0, { vars: { AUDIT_SIGNING_KEY: undefined } });
    expect(await gateway.seal()).toEqual({ more: false, failures: [] });
    expect(await verifyLive(gateway, "acme", [publicKey])).toMatchObject({
      code: 2,
      error: { message: expect.stringContaining("AUDIT_SIGNING_KEY") },
    });
  });
});
