import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { readBundleWithoutWarnings } from "../../../src/core/bundle/read.ts";
import { diffBundles } from "../../../src/tooling/diff/diff.ts";

const TEXT = readFileSync("countersign.yaml", "utf8");

function checked(bundle: object | string) {
  const read = readBundleWithoutWarnings(
    typeof bundle === "string" ? bundle : JSON.stringify(bundle),
  );
  expect(read.problems).toEqual([]);
  return read.bundle;
}

/** The demo's bundle, with a total, a second agent and a resource type, and then an edit. */
function shop(edit = (_parts) => {}) {
  const bundle = checked(TEXT);
  bundle.agents.helper = {
    backend: { url: "https://helper.test/", protocol: "frames" },
    tools: [{ name: "search", effect: "read" }],
    authorizationPolicyId: "quiet",
  };
  bundle.policies = {
    quiet: { restrictions: [{ id: "no-log", action: "read", resourceType: "audit", deny: "no" }] },
  };
  bundle.defaultAgent = "assistant";
  bundle.totals = {
    paid: { tools: ["refund_order"], sum: "input.amount", per: "tenant", window: "24h" },
  };
  bundle.resourceTypes = { order: { attributes: { owner: "string" } } };
  const { agents, roles, restrictions } = bundle;
  roles.support.permissions.push({ action: "read", resourceType: "order" });
  const agent = agents.assistant;
  const tool = (name: string) => agent.tools.find((it) => it.name === name);
  const rule = (id: string) => restrictions.find((it) => it.id === id);
  const refund = tool("refund_order");
  const approvers = rule("large-refund").obligations[0].approvers;
  edit({ bundle, agents, agent, roles, tool, rule, refund, approvers, schema: refund.inputSchema });
  return checked(bundle);
}

const directions = (was, now) => [...new Set(diffBundles(was, now).map((it) => it.direction))];

const WIDENINGS = {
  "a named approver": ({ approvers }) => (approvers.principals = "facts.owners"),
  "an escalation": ({ approvers }) => (approvers.escalate = [{ after: "1h", roles: ["support"] }]),
  "a channel": ({ bundle }) =>
    (bundle.channels = { mail: { type: "bot", tenants: ["a"], key: { secret: "BACKEND_MAIL" } } }),
  "an edit by approvers": ({ tool }) => (tool("send_mail").editable = "anyone"),
  "the user's message": ({ agents }) => (agents.helper.showMessage = true),
  "an inherited role": ({ roles }) => (roles.member.inherits = ["support"]),
  "a default role": ({ bundle }) => bundle.defaultRoles.push("support"),
  "one more id": ({ roles }) => roles.member.permissions[1].ids.push("send_mail"),
  "no ids": ({ roles }) => delete roles.member.permissions[1].ids,
  "every action": ({ roles }) => (roles.support.permissions[2].action = "*"),
  "a permission's condition dropped": ({ roles }) => delete roles.support.permissions[0].when,
  "an alternative": ({ roles }) => (roles.support.permissions[0].when += ' || principal.id == "x"'),
  "a removed denial": ({ bundle }) => bundle.restrictions.splice(1, 1),
  "a removed redaction": ({ bundle }) => bundle.restrictions.pop(),
  "a smaller redaction": ({ rule }) => (rule("hide-card").obligations[0].fields[0] += ".cvc"),
  "a higher ceiling": ({ rule }) => (rule("refund-ceiling").when = "5001 < input.amount"),
  "a denial that now asks": ({ rule }) =>
    Object.assign(rule("refund-ceiling"), {
      deny: undefined,
      obligations: [{ kind: "requires-approval" }],
    }),
  "fewer approvers": ({ approvers }) => (approvers.count = 1),
  "more roles that approve": ({ approvers }) => approvers.roles.push("support"),
  "a removed gate": ({ tool }) => (tool("delete_customer").authorize = false),
  "a gate open below zero": ({ refund }) => (refund.authorize = "!(input.amount <= 10.0)"),
  "an agent's policy dropped": ({ agents }) => delete agents.helper.authorizationPolicyId,
  "observe mode": ({ agent }) => (agent.mode = "observe"),
  "no schema": ({ refund }) => delete refund.inputSchema,
  "an optional field": ({ schema }) => schema.required.shift(),
  "another type allowed": ({ schema }) => (schema.properties.orderId.type = ["string", "null"]),
  "a remembered answer": ({ tool }) => (tool("delete_customer").remember = true),
  "a longer memory": ({ refund }) => (refund.remember = "input.orderId == approved.orderId"),
  "an editable call": ({ tool }) => (tool("delete_customer").editable = true),
  "a delegate": ({ agent }) => (agent.delegates = ["helper"]),
  "a new tool": ({ agent }) =>
    agent.tools.push({ name: "wire", effect: "read", category: "billing" }),
  "a tool past the guard": ({ tool }) => (tool("list_customers").runsAt = "client"),
  "a forwarded token": ({ agents }) => (agents.helper.backend.forwardAuthorization = true),
  "deferring sooner": ({ agent }) => (agent.deferAfter = "0s"),
  "deferring at all": ({ agents }) => (agents.helper.deferAfter = "1h"),
  "a longer claimTimeout": ({ agent }) => (agent.claimTimeout = "25h"),
  "clients' thread ids": ({ agent }) => (agent.backend.threadIds = "client"),
  "an attach key": ({ agent }) => (agent.attach = { secret: "BACKEND_KEY" }),
  "a longer wait": ({ agent }) => (agent.ifClosed = "wait"),
};

test.each(Object.entries(WIDENINGS))("%s widens, and undoing it narrows", (_name, edit) => {
  expect(directions(shop(), shop(edit))).toEqual(["widens"]);
  expect(directions(shop(edit), shop())).toEqual(["narrows"]);
});

test.each(
  Object.entries({
    "another condition": ({ rule }) =>
      (rule("refund-ceiling").when = "input.amount * 2.0 > 9000.0"),
    "another category": ({ tool }) => (tool("delete_customer").category = "billing"),
    "another effect": ({ refund }) => (refund.effect = "read"),
    "a trusted tool": ({ tool }) => delete tool("lookup_order").untrusted,
    "a total's window": ({ bundle }) => (bundle.totals.paid.window = "1h"),
    "a total's group": ({ bundle }) => (bundle.totals.paid.per = "conversation"),
    "a total's sum": ({ bundle }) => (bundle.totals.paid.sum = 1),
    "another backend": ({ agent }) => (agent.backend.url = "https://example.com/chat"),
    "a header": ({ agent }) => (agent.backend.headers = { "X-Team": "a" }),
    "an MCP server": ({ agent }) => (agent.mcp = [{ name: "m", url: "https://example.com/mcp" }]),
    "a webhook": ({ bundle }) =>
      (bundle.webhook = { url: "https://example.com/", secret: { secret: "BACKEND_H" } }),
    "another column": ({ bundle }) =>
      (bundle.resourceTypes.order.columns = { tenantId: "owner_org" }),
    "another default agent": ({ bundle }) => (bundle.defaultAgent = "helper"),
  }),
)("%s is never called harmless", (_name, edit) => {
  expect(directions(shop(), shop(edit))[0]).toMatch(/widen/);
});

test("a comment that swallows the next line is more than layout", () => {
  const gated = (gap: string) =>
    shop(
      ({ refund }) => (refund.authorize = `input.amount > 10.0 // or${gap}|| input.amount < 0.0`),
    );
  expect(directions(gated("\n"), gated(" "))).toEqual(["widens"]);
});

test("losing a role widens when a restriction tests for it", () => {
  const binds = ({ rule }) => (rule("refund-ceiling").when = '"support" in principal.roles');
  const freed = shop((parts) => {
    binds(parts);
    parts.roles.manager.inherits = [];
  });
  expect(directions(shop(binds), freed)).toEqual(["may_widen"]);
});

test("a stricter definition loosens a schema that negates it", () => {
  const barring = (minimum: number) =>
    shop(({ schema }) => {
      Object.assign(schema.properties, {
        big: { minimum },
        fee: { not: { $ref: "#/properties/big" } },
      });
    });
  expect(directions(barring(10), barring(99))).toEqual(["may_widen"]);
});

test("listing a property widens a closed schema, and narrows an open one", () => {
  const listing = (additionalProperties: boolean, extra: object) =>
    shop(({ schema }) =>
      Object.assign(schema, {
        additionalProperties,
        properties: { ...schema.properties, ...extra },
      }),
    );
  const extra = { description: { type: "string" } };
  expect(directions(listing(false, {}), listing(false, extra))).toEqual(["widens"]);
  expect(directions(listing(true, {}), listing(true, extra))).toEqual(["narrows"]);
});

function reversed(value) {
  if (Array.isArray(value)) return value.map(reversed).reverse();
  if (typeof value !== "object") return value;
  return Object.fromEntries(
    Object.entries(value)
      .map(([key, it]) => [key, reversed(it)])
      .reverse(),
  );
}

test.each(
  Object.entries({
    "every list and mapping reversed": ({ bundle }) => Object.assign(bundle, reversed(bundle)),
    "a condition respelt": ({ refund }) =>
      (refund.authorize = "!( 10.0>=input.amount // small\n && 0.0<=input.amount )"),
    "De Morgan": ({ refund }) =>
      (refund.authorize = "!(input.amount >= 0) || !(input.amount <= 10)"),
    "a default spelt out": ({ agent }) =>
      Object.assign(agent, { mode: "enforce", claimTimeout: "1440m" }),
    "a renamed restriction": ({ rule }) => (rule("refund-ceiling").id = "ceiling"),
    "a permission split in two": ({ roles }) => {
      const [, both] = roles.support.permissions;
      roles.support.permissions.push({ ...both, ids: [both.ids.pop()] });
    },
    "a permission that was inherited anyway": ({ roles }) =>
      roles.manager.permissions.push(roles.support.permissions[1]),
  }),
)("%s is no change", (_name, edit) => {
  expect(diffBundles(shop(), shop(edit))).toEqual([]);
});

test("a disconnectGrace of 0s takes away the grace of a dropped socket", () => {
  const strict = shop(({ agent }) => (agent.disconnectGrace = "0s"));
  const unset = shop(({ agent }) => delete agent.disconnectGrace);
  expect(JSON.stringify(diffBundles(unset, strict))).toContain("grace for a dropped socket");
});
