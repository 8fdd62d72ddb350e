// The audit log, as programs with none of our code read it.
import { appendFile, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { generateKeys } from "../../src/cli/audit/keys.ts";
import { auditEvent } from "../support/audit-event.ts";
import { auditCommand, storeEvents } from "../support/audit-log.ts";
import { folderWith, runProgram } from "../support/cli.ts";
import { startGateway } from "../support/gateway.ts";
import { serve } from "../support/mcp.ts";
import { shopBundle } from "../support/shop.ts";

const { privateKey, publicKey } = generateKeys();
const EVENTS = [40, 20, 10, 9.9].map((days) =>
  auditEvent("acme", `e${days}`, {
    at: new Date(Date.now() - days * 86_400_000).toISOString(),
    ...{ summary: "Refund é\u2028", waitedMs: 1500, observed: true, ruleId: "half \ud800" },
    input: { amount: 2.5 },
  }),
);

let gateway;
beforeAll(async () => {
  gateway = await startGateway({
    vars: { AUDIT_SIGNING_KEY: privateKey, AUDIT_RETENTION: "720h" },
  });
  await storeEvents(gateway, EVENTS);
  await gateway.seal();
});
afterAll(() => gateway.stop());

test("a verifier that is written from the specification takes an export, and no changed one", async () => {
  const out = await folderWith();
  await auditCommand(gateway, "export", "--tenant", "acme", "--out", out);
  const verify = () => runProgram("python", ["examples/auditor/verify.py", out, publicKey]);
  expect(await verify()).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("acme: 4 events"),
  });

  const path = join(out, "events-000001.ndjson");
  const sealed = await readFile(path, "utf8");
  await appendFile(path, "{}\n");
  expect((await verify()).stderr).toContain("events were added");
  await writeFile(path, sealed.replace("2.5", "25"));
  expect((await verify()).stderr).toContain("the events up to 2 are not those sealed");
});

test("that verifier takes each key that has sealed a log, and no empty log", async () => {
  const changed = await startGateway({ vars: { AUDIT_SIGNING_KEY: privateKey } });
  onTestFinished(() => changed.stop());
  await storeEvents(changed, EVENTS);
  await changed.seal();
  const next = generateKeys();
  await changed.restart({ AUDIT_SIGNING_KEY: next.privateKey });
  await storeEvents(changed, [auditEvent("acme", "later")]);
  await changed.seal();
  async function verify(tenant, ...keys) {
    const out = await folderWith();
    await auditCommand(changed, "export", "--tenant", tenant, "--out", out);
    return runProgram("python", ["examples/auditor/verify.py", out, ...keys]);
  }
  expect((await verify("acme", publicKey, next.publicKey)).stdout).toContain("acme: 5 events");
  expect((await verify("acme", next.publicKey)).stderr).toContain("no given key has signed");
  expect((await verify("acne", next.publicKey)).stderr).toContain("nothing to verify");
});

/** The official message type refuses an unknown field, and a value of the wrong type. */
const READ_OTLP = `
import sys
from google.protobuf.json_format import MessageToJson, Parse
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
print(MessageToJson(Parse(sys.argv[1], ExportLogsServiceRequest()), use_integers_for_enums=True))`;

test("the sink's OTLP is what OpenTelemetry's own schema reads, and holds each event whole", async () => {
  const posts = [];
  const collector = await serve(async (request, response) => {
    posts.push({ type: request.headers["content-type"], body: await text(request) });
    response.end("{}");
  });
  onTestFinished(() => collector.stop());
  await gateway.publish({ ...shopBundle(), auditSink: { url: collector.url, format: "otlp" } });
  await gateway.seal();
  const [{ type, body }] = posts;
  const { stdout, stderr } = await runProgram("python", ["-c", READ_OTLP, body]);
  expect([type, stderr]).toEqual(["application/json", ""]);
  expect(JSON.parse(stdout)).toEqual(JSON.parse(body));

  const { logRecords } = JSON.parse(stdout).resourceLogs[0].scopeLogs[0];
  expect(logRecords.slice(0, 3).map((it) => JSON.parse(it.body.stringValue))).toEqual(
    EVENTS.slice(1),
  );
  expect(logRecords[0]).toMatchObject({
    timeUnixNano: `${BigInt(Date.parse(EVENTS[1].at)) * 1_000_000n}`,
    attributes: expect.arrayContaining([
      { key: "countersign.tenantId", value: { stringValue: "acme" } },
    ]),
  });
});
