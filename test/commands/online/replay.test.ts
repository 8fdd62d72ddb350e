import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { countersign, folderWith } from "../../support/cli.ts";
import { type Gateway, startGateway } from "../../support/gateway.ts";
import { attachRun } from "../../support/run.ts";

const OLD = `version: 1
agents:
  assistant:
    attach: { secret: BACKEND_KEY }
    tools:
      - { name: refund, effect: external-write, auditFields: [amount], authorize: input.amount > 10.0, inputSchema: { type: object } }
      - { name: mail, effect: external-write, authorize: 'input.to != "me"' }
      - { name: post, effect: external-write, authorize: history.untrusted }
      - { name: ping, effect: internal-write }
roles:
  support:
    permissions:
      - { action: open, resourceType: conversation }
      - { action: execute, resourceType: tool, ids: [refund, mail, post, ping] }
  lead:
    permissions: [{ action: execute, resourceType: tool, ids: [ping] }]
`;
const TENANT_POLICY = `restrictions:
  - { id: cap, action: execute, resourceType: tool, ids: [refund], when: input.amount > 100.0, deny: too much }
`;

let gateway: Gateway;
beforeAll(async () => {
  gateway = await startGateway({ bundle: OLD });
  await gateway.setMember("acme", "sam", ["support"]);
  await gateway.request("PUT", "/v1/admin/tenants/acme/policy", {
    token: gateway.adminToken,
    body: TENANT_POLICY,
  });
  const token = await gateway.token({ tenant: "acme", sub: "sam", roles: [] });
  const run = await attachRun(gateway, { token, threadId: "t" });
  const statuses = [];
  for (const [tool, input] of [
    ["refund", { amount: 5 }],
    ["refund", { amount: 40, note: "not logged" }],
    ["refund", { amount: 400 }],
    ["mail", { to: "me" }],
    ["post", {}],
    ["ping", {}],
  ]) {
    const call = run.attempt(tool, input);
    const { status } = await call.ask();
    statuses.push(status);
    await (status === "allowed" ? call.report("done") : call.cancel());
  }
  expect(statuses).toEqual(["allowed", "parked", "denied", "allowed", "allowed", "allowed"]);
  await vi.waitFor(
    async () => expect(await gateway.audit("acme", { kind: "executed" })).toHaveLength(4),
    5000,
  );
});
afterAll(() => gateway.stop());

async function replay(fresh: string, args: string[] = [], old = OLD) {
  const cwd = await folderWith({ "old.yaml": old, "new.yaml": fresh });
  const env = { COUNTERSIGN_URL: gateway.url, COUNTERSIGN_TOKEN: gateway.adminToken };
  const command = ["diff", "old.yaml", "new.yaml", "--replay", "--tenant", "acme", ...args];
  const { stdout } = await countersign(command, { cwd, env });
  return args.includes("--json") ? JSON.parse(stdout).replay : stdout;
}

test("a call that would no longer ask is listed, and what the log lacks is counted", async () => {
  const stdout = await replay(OLD.replace("> 10.0", "> 500.0"));
  expect(stdout).toContain(
    'sam assistant/refund {"amount":40}\n    was  asks the requester\n    now  free\n',
  );
  // The tenant's own cap still stops the 400.
  expect(stdout).toContain(
    "1 would change, 3 would not, 2 cannot be evaluated.\n  1: the input was not",
  );
  expect(stdout).toContain("1: a rule reads the conversation's history");
});

test("a stricter schema is tried only on an input that the digest proves whole", async () => {
  const fresh = OLD.replace("{ type: object }", "{ type: object, required: [note] }");
  const { changed, unjudged } = await replay(fresh, ["--json"]);
  expect(changed).toMatchObject([{ input: { amount: 5 }, now: { code: "invalid_input" } }]);
  expect(unjudged).toEqual({ input: 2, history: 1 });
});

test("a call that a role in the token might still allow is not judged, unless tokens carry none", async () => {
  const fresh = OLD.replace("post, ping]", "post]");
  expect(await replay(fresh, ["--json"])).toMatchObject({ changed: [], unjudged: { roles: 1 } });
  const { changed } = await replay(fresh, ["--json", "--no-token-roles"]);
  expect(changed).toMatchObject([{ tool: "ping", was: { is: "free" }, now: { is: "hidden" } }]);
});

test("a call that the old bundle did not decide is not judged", async () => {
  const { changed, unjudged } = await replay(OLD, ["--json"], OLD.replace("> 10.0", "> 50.0"));
  expect([changed, unjudged.mismatch]).toEqual([[], 1]);
});

test("a limit that leaves events unread says so", async () => {
  expect(await replay(OLD, ["--json", "--limit", "2"])).toMatchObject({
    calls: 1,
    complete: false,
  });
});

test("a total that sums an unlogged field is a gap also for a tool that a pattern matches", async () => {
  const entry = "{ name: mailer, match: 'mail*', effect: external-write }";
  const matching = `${OLD.replace(/\{ name: mail, .*/, entry).replace("refund, mail,", "refund, mailer,")}
totals:
  sent: { tools: [mailer], sum: size(input.to), per: tenant, window: 1h }
`;
  const { unjudged } = await replay(matching, ["--json"], matching);
  expect(unjudged).toEqual({ input: 1, history: 1 });
});
