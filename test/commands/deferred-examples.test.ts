import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { close, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { colleague } from "../support/approvals.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { startProcess } from "../support/process.ts";
import { readReply, send } from "../support/request.ts";
import { newChat } from "../support/shop.ts";
import { newWebhookSecret } from "../support/webhook-receiver.ts";

const BACKEND_WEBHOOK = newWebhookSecret();
let gateway: Gateway;
let store: string;
let port: number;

beforeAll(async () => {
  const probe = createServer();
  port = await listen(probe);
  await close(probe);
  store = await mkdtemp(join(tmpdir(), "countersign-example-"));
  const bundle = await readFile("examples/deferred/countersign.yaml", "utf8");
  gateway = await startGateway({
    bundle: bundle.replace(":8789", `:${port}`),
    vars: { BACKEND_WEBHOOK },
  });
});
afterAll(async () => {
  await gateway?.stop();
  await rm(store, { recursive: true, force: true });
});

function start(file: string, args: string[] = [], key = gateway.backendKey) {
  const env = {
    ...{ COUNTERSIGN_URL: gateway.url, COUNTERSIGN_BACKEND_KEY: key },
    ...{ BACKEND_WEBHOOK, STORE: store, PORT: String(port) },
  };
  const argv = ["--conditions=countersign-source", `examples/deferred/${file}`, ...args];
  const started = startProcess(process.execPath, argv, { env });
  onTestFinished(() => started.stop());
  return started;
}

test("the serverless route ends its turn, and a later deployment pays on the webhook", async () => {
  const { token, who } = await newChat(gateway, "payouts");
  const first = start("serve.ts");
  await first.printed(/Listening/);
  const body = { threadId: "t1", message: "pay 900 to acme" };
  const reply = await readReply(await send("POST", `${loopbackUrl(port)}/chat`, { token, body }));
  expect(JSON.stringify(reply.body)).toContain("waiting for approval");
  await first.stop("SIGKILL");
  await gateway.restart();

  const manager = await colleague(gateway, who.tenant, "m1", ["manager"]);
  const [{ authorizationId, callId }] = (await manager.inbox()).approvals;
  await manager.answer(authorizationId);
  const second = start("serve.ts");
  expect(await second.printed(/To user-1: (.*)\n/)).toBe("The tool said: Paid 900 to acme.");
  expect((first.output() + second.output()).match(/The bank.*/g)).toEqual([
    `The bank paid 900 to acme (${callId}).`,
  ]);
});

test("the nightly job pays each payout once, on the night after its approval", async () => {
  const who = { tenant: "nightly" };
  await gateway.setMember(who.tenant, "owner", ["support"]);
  const {
    body: { key },
  } = await gateway.request("POST", `/v1/admin/tenants/${who.tenant}/keys`, {
    token: gateway.adminToken,
    body: { principalId: "owner", agent: "payouts" },
  });
  async function night(...payouts: [string, number][]) {
    const tonights = JSON.stringify(payouts.map(([payee, amount]) => ({ payee, amount })));
    const job = start("nightly.ts", [tonights], key);
    expect(await job.exited, job.output()).toBe(0);
    return job.output().match(/(?<=paid )\d+ to \w+/g) ?? [];
  }
  expect(await night(["small", 50], ["first", 900], ["refused", 800], ["second", 700])).toEqual([
    "50 to small",
  ]);

  const manager = await colleague(gateway, who.tenant, "m1", ["manager"]);
  const [first, refused, second] = (await manager.inbox()).approvals.map(
    (it) => it.authorizationId,
  );
  await manager.answer(first);
  await manager.answer(refused, { allow: false });
  expect(await night()).toEqual(["900 to first"]);
  await manager.answer(second);
  expect(await night()).toEqual(["700 to second"]);
  expect(await night()).toEqual([]);
  expect(await readFile(join(store, "waiting.json"), "utf8")).toBe("[]");

  // As after its conversation is pruned or erased.
  const gone = `resume_${"0".repeat(64)}_${"0".repeat(32)}`;
  await writeFile(join(store, "waiting.json"), JSON.stringify([gone]));
  expect(await night(["next", 60])).toEqual(["60 to next"]);
  expect(await readFile(join(store, "waiting.json"), "utf8")).toBe("[]");
});

test("the guide shows both examples as they are", async () => {
  const guide = await readFile("docs/guides/deferred.md", "utf8");
  for (const file of ["countersign.yaml", "route.ts", "nightly.ts"]) {
    expect(guide).toContain(await readFile(`examples/deferred/${file}`, "utf8"));
  }
});
