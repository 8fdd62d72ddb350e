import { expect, test } from "vitest";
import { readBundle } from "../../../src/tooling/lint/index.ts";

const onPay = { action: "execute", resourceType: "tool", ids: ["pay"] };
const secret = (name) => ({ secret: `BACKEND_${name}` });
const slack = {
  type: "slack",
  tenants: ["a"],
  botToken: secret("TOKEN"),
  signingSecret: secret("SIGNING"),
};

function problemsOf({ approvers = { roles: ["clerk"] }, tool = {}, channels = {} }) {
  const inputSchema = {
    type: "object",
    required: ["amount"],
    properties: { amount: { type: "number" } },
  };
  const tools = [{ name: "pay", effect: "external-write", inputSchema, ...tool }];
  const bundle = {
    version: 1,
    agents: { a: { attach: secret("KEY"), deferAfter: "0s", authorizeTimeout: "72h", tools } },
    roles: { clerk: { permissions: [onPay] } },
    restrictions: [
      { id: "four-eyes", ...onPay, obligations: [{ kind: "requires-approval", approvers }] },
    ],
    channels,
  };
  const { problems } = readBundle(JSON.stringify(bundle));
  return problems.map(({ severity, code, message }) => `${severity} ${code}: ${message}`);
}

test("a bundle with a summary, named approvers, escalation and channels has no problem", () => {
  const escalate = [{ after: "4h", roles: ["clerk"] }];
  const bundle = {
    approvers: {
      principals: "[principal.attributes.manager] + facts.owners",
      escalate,
      remindEvery: "1h",
    },
    tool: { summary: '"Pay " + string(input.amount)', editable: "anyone" },
    channels: {
      slack: { ...slack, channel: "C1" },
      mail: { type: "bot", tenants: ["a"], key: secret("MAIL") },
    },
  };
  expect(problemsOf(bundle)).toEqual([]);
});

test.for([
  [{ approvers: { count: 2 } }, /^error missing_key: approvers needs roles, principals or both/],
  [{ approvers: { principals: "[input.approver]" } }, /^error invalid_condition: .*input/],
  [{ approvers: { principals: "principal.id" } }, /^warning .*list/],
  [
    { approvers: { roles: ["clerk"], escalate: [{ after: "1h", roles: ["clark"] }] } },
    /^error unknown_role: .*"clerk"/,
  ],
  [
    { approvers: { roles: ["clerk"], escalate: [{ after: "72h", roles: ["clerk"] }] } },
    /^warning unused_setting: .*expires after 72h/,
  ],
  [
    { approvers: { roles: ["clerk"], remindEvery: "0s" } },
    /^error invalid_value: .*longer than 0s/,
  ],
  [{ tool: { summary: '"Pay " + input.amount' } }, /^warning /],
  [{ tool: { summary: '"Pay " + string(input.amuont)' } }, /^warning .*"amount"/],
  [{ tool: { summary: "principal.id" } }, /^error invalid_condition: .*principal/],
  [{ tool: { editable: "all" } }, /^error invalid_value: .*true, false or anyone/],
  [
    { channels: { s: { ...slack, channel: "C1", tenants: ["a", "b"] } } },
    /^error invalid_channel: .*only one tenant/,
  ],
  [{ channels: { s: { ...slack, apiUrl: "slack.com" } } }, /^error invalid_channel: url must/],
  [
    { channels: { s: { ...slack, signingSecret: secret("KEY") } } },
    /^error invalid_channel: .*agents\.a\.attach/,
  ],
  [
    { channels: { b: { type: "bot", tenants: ["a"], key: secret("KEY") } } },
    /^error invalid_channel: .*answer its own requests/,
  ],
  [{ channels: { t: { type: "teams" } } }, /^error invalid_value: .*slack or bot/],
])("%j is reported", ([parts, problem]) => {
  expect(problemsOf(parts)).toEqual([expect.stringMatching(problem)]);
});
