import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { countersign, folderWith } from "../../support/cli.ts";
import { DEMO } from "../../unit/policy/fixtures.ts";

const BUNDLE = `
version: 1
agents: { a: { tools: [{ name: send, effect: external-write }] } }
resourceTypes: { order: { attributes: { region: string } } }
totals: { sent: { tools: [send], sum: 1, per: tenant, window: 1h } }
defaultRoles: [member]
roles:
  member:
    permissions:
      - { action: execute, resourceType: tool }
      - { action: read, resourceType: order, when: resource.region == principal.attributes.region }
`;
const TENANT = `
restrictions:
  - id: all
    action: execute
    resourceType: tool
    when: totals.sent > facts.max && history.untrusted && principal.claims.team == input.to
    deny: No.
`;

async function explain(args: string[], files: object = {}) {
  const cwd = await folderWith({ "countersign.yaml": BUNDLE, "tenant.yaml": TENANT, ...files });
  return countersign(["explain", ...args], { cwd });
}

test("the documented example prints what the docs show", async () => {
  const input = '{"orderId":"A1","amount":240}';
  const args = ["--roles", "support", "--tool", "refund_order", "--input", input];
  const { code, stdout } = await explain([...args, "--now", "2026-12-01T09:30:00Z"], {
    "countersign.yaml": DEMO,
  });
  expect(code).toBe(0);
  expect(stdout).toContain("saw  input.amount = 240");
  expect(readFileSync("docs/reference/cli.md", "utf8")).toContain(stdout);
});

test("every option reaches a tenant's condition, and its text cannot steer the terminal", async () => {
  const { stdout } = await explain([
    ...["--tenant-policy", "tenant.yaml", "--tool", "send", "--input", '{"to":"\u202e"}'],
    ...["--totals", '{"sent":4}', "--facts", '{"max":3}', "--history", '{"untrusted":true}'],
    ...["--claims", '{"team":"\u202e"}'],
  ]);
  expect(stdout).toContain("Denied: No. (restricted, by tenant:all)");
  expect(stdout).toContain('input.to = "\\u202e"');
});

test("an action on a resource is explained, also as JSON", async () => {
  const { stdout } = await explain([
    ...["--action", "read", "--resource", "order:eu:1", "--json"],
    ...["--resource-attributes", '{"region":"eu"}', "--attributes", '{"region":"us"}'],
  ]);
  expect(JSON.parse(stdout)).toMatchObject({
    outcome: { is: "denied", code: "no_permission" },
    request: { resource: { type: "order", id: "eu:1" } },
    permissions: [{ result: "no_match", saw: [{ value: "eu" }, { value: "us" }] }],
  });
});

test.for([
  [[], 2, "give either --tool with its --input, or --action and --resource"],
  [["--tool", "sned"], 2, 'no tool "sned"; did you mean "send"?'],
  [["--tool", "send", "--input", "{to}"], 2, "It is not valid JSON"],
  [["--tool", "send", "--totals", '{"snet":1}'], 2, 'no total "snet"; did you mean "sent"?'],
  [["--tool", "send", "--claims", "[]", "--now", "noon"], 2, /--claims: must be an.*--now: must/],
  [["--tool", "send", "--tenant-policy", "countersign.yaml"], 1, "Nothing was explained"],
])("the mistake in %j is named", async ([args, exitCode, message]) => {
  const { code, stdout, stderr } = await explain(args);
  expect(stdout + stderr).toMatch(message);
  expect(code).toBe(exitCode);
});
