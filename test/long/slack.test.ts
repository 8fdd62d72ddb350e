// No real Slack is reached here: `support/slack.ts` stands in for it.
import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { WebClient } from "@slack/web-api";
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { colleague, needs, officeBundle, onRefunds, refundWith } from "../support/approvals.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { attachRun } from "../support/run.ts";
import { buttonsOf, nodesIn, type Slack, startSlack, textOf } from "../support/slack.ts";

let gateway: Gateway;
let slack: Slack;

const slow = {
  roles: ["finance"],
  escalate: [{ after: "1s", roles: ["director"] }],
  remindEvery: "2s",
};
const bundleWith = (channels) =>
  officeBundle(
    {
      assistant: {
        deferAfter: "10m",
        authorizeTimeout: "1h",
        tools: refundWith({
          summary: '"Refund for " + input.why',
          authorize: "input.amount == 50.0",
          facts: { order: { from: "lookup_order" } },
        }),
      },
    },
    {
      channels,
      restrictions: [
        onRefunds("large", "input.amount > 1000.0", needs(["manager"], 2)),
        onRefunds("slow", "input.amount == 700.0", {
          obligations: [{ kind: "requires-approval", approvers: slow }],
        }),
      ],
    },
  );

beforeAll(async () => {
  slack = await startSlack();
  gateway = await startGateway({
    vars: { ...slack.vars, BACKEND_MAIL: "mail-key", BACKEND_SAME: "same", BACKEND_KEY: "same" },
  });
});
afterEach(() => {
  slack.fail = () => undefined;
});
afterAll(() => Promise.all([gateway.stop(), slack.stop()]));

const waitFor = (find) => vi.waitUntil(find, 20_000);

/** A tenant whose requester is a manager too. Everybody is linked in Slack and at the bot. */
async function office(settings: object = { channel: "C1" }) {
  const tenant = `tenant-${randomUUID()}`;
  const bot = { type: "bot", tenants: [tenant], key: { secret: "BACKEND_MAIL" } };
  const shared = { ...bot, key: { secret: "BACKEND_SAME" } };
  await gateway.publish(
    bundleWith({ slack: slack.settings([tenant], settings), mail: bot, shared }),
  );
  const people = { me: ["support", "manager"], m1: ["manager"], m2: ["director"], f1: ["finance"] };
  for (const [id, roles] of Object.entries(people)) {
    const body = {
      roles,
      identities: { slack: `U${id.toUpperCase()}`, mail: `${id}@example.com` },
    };
    await gateway.request("PUT", `/v1/admin/tenants/${tenant}/members/${id}`, {
      token: gateway.adminToken,
      body,
    });
  }
  const run = await attachRun(gateway, {
    token: await gateway.token({ tenant, sub: "me" }),
    threadId: "t",
  });

  async function ask(amount = 2000, why = "a broken kettle", fields = {}) {
    const call = run.attempt("refund_order", { amount, why }, fields);
    const { authorizationId: id } = await call.ask();
    return { call, id, message: () => waitFor(() => slack.about(id)[0]) };
  }
  const viaBot = async (id, body, key = "mail-key", name = "mail") =>
    (
      await gateway.request("POST", `/v1/channels/${name}/approvals/${id}`, {
        headers: { "Countersign-Backend-Key": key },
        body: { tenantId: tenant, allow: true, ...body },
      })
    ).status;
  const person = (sub) => colleague(gateway, tenant, sub, []);
  const approvedBy = async (id) => (await (await person("me")).read(id)).body.approvedBy;
  return { tenant, run, ask, viaBot, person, approvedBy };
}

const labelsOf = (message) => buttonsOf(message).map(({ text }) => text.text);
const lastRemark = () => textOf(slack.ephemerals.at(-1));

test("a request is posted, updated as people answer, and closed when the call is released", async () => {
  const { tenant, ask } = await office();
  const { call, id, message: posted } = await ask();
  const message = await posted();
  expect(message.to).toBe("C1");
  for (const part of [
    "Refund for a broken kettle",
    '"amount": 2000',
    "Asked by: me",
    "Held by: large",
    "2 others with the role manager",
  ]) {
    expect(textOf(message)).toContain(part);
  }
  expect(nodesIn(message.blocks)).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ type: "link", url: `${gateway.url}/console/#/inbox/${id}` }),
      expect.objectContaining({
        type: "date",
        timestamp: expect.closeTo(Date.now() / 1000 + 3600, -2),
      }),
    ]),
  );
  expect(labelsOf(message)).toEqual(["Allow", "Deny"]);

  expect((await slack.click(gateway, message, "Allow", "UM1")).status).toBe(200);
  await expect.poll(() => textOf(message)).toContain("Allowed by: m1");
  await slack.click(gateway, message, "Allow", "UM2");
  expect((await call.ask(5)).status).toBe("allowed");
  await expect.poll(() => textOf(message)).toContain("Allowed by: m1, m2\nReleased to run");
  expect(labelsOf(message)).toEqual([]);
  expect(slack.about(id)).toHaveLength(1);
  await expect
    .poll(() => gateway.audit(tenant, { kind: "approved" }))
    .toMatchObject([
      { approverId: "m1", via: "slack" },
      { approverId: "m2", via: "slack" },
    ]);
});

test("a denial's note reaches the model, and a later click is told that it is settled", async () => {
  const { ask } = await office();
  const { call, message: posted } = await ask();
  const message = await posted();
  const late = slack.interaction(message, "Allow", "UM2");
  await slack.click(gateway, message, "Deny", "UM1", { note: " wrong order " });
  expect((await call.ask(5)).reason).toBe("a person denied this call: wrong order");
  await expect.poll(() => textOf(message)).toContain("Denied by m1");
  await slack.deliver(gateway, late);
  await expect.poll(lastRemark).toMatch(/^Your answer was not taken: .*settled/);
});

test("one person counts once, and never for their own call, by any mix of console, Slack and bot", async () => {
  const { ask, viaBot, person, approvedBy } = await office();
  const { call, id, message } = await ask();
  for (const [who, status] of [
    ["me", 403],
    ["m1", 204],
  ]) {
    await slack.click(gateway, await message(), "Allow", `U${who.toUpperCase()}`);
    expect(await viaBot(id, { user: `${who}@example.com` })).toBe(status);
    expect((await (await person(who)).answer(id)).status).toBe(status);
  }
  expect(await approvedBy(id)).toEqual(["m1"]);
  expect((await call.ask()).status).toBe("parked");
  expect(await viaBot(id, { user: "m2@example.com" })).toBe(204);
  expect((await call.ask()).status).toBe("allowed");
});

test("a bot needs a key of its own, a tenant that it serves and a linked user with the role", async () => {
  const { ask, viaBot, approvedBy } = await office();
  const { id } = await ask();
  const user = "m1@example.com";
  expect(await viaBot(id, { user }, gateway.backendKey)).toBe(401);
  expect(await viaBot(id, { user }, gateway.backendKey, "shared")).toBe(503);
  expect(await viaBot(id, { user }, "mail-key", "slack")).toBe(404);
  expect(await viaBot(id, { user, tenantId: "another" })).toBe(403);
  for (const unlinked of ["m1", "UM1"]) expect(await viaBot(id, { user: unlinked })).toBe(403);
  expect(await viaBot(id, { user: "f1@example.com" })).toBe(404);
  expect(await viaBot(id, { user, input: { amount: 1 } })).toBe(400);
  expect(await approvedBy(id)).toEqual([]);
});

test("a forged, altered, late or replayed request changes nothing", async () => {
  const { tenant, ask, approvedBy } = await office();
  const { id, message: posted } = await ask();
  const message = await posted();
  const clickOf = (user, signing?) => slack.interaction(message, "Allow", user, signing);
  const early = clickOf("UF1");
  const refused = [
    clickOf("UM1", { secret: "guessed" }),
    clickOf("UM1", { at: Date.now() - 302_000 }),
    clickOf("UM1", { at: Date.now() + 302_000 }),
    { ...early, body: early.body.replace("UF1", "UM1") },
    { body: clickOf("UM1").body },
  ];
  for (const request of refused) expect((await slack.deliver(gateway, request)).status).toBe(401);

  await slack.deliver(gateway, early);
  await gateway.setMember(tenant, "f1", ["manager"]);
  await gateway.restart();
  await slack.deliver(gateway, early);
  expect(await approvedBy(id)).toEqual([]);
  await slack.deliver(gateway, clickOf("UF1"));
  await expect.poll(() => approvedBy(id)).toEqual(["f1"]);
});

test("a fact from an earlier result is shown with its tool and time", async () => {
  const { run, ask } = await office();
  expect(textOf(await (await ask()).message())).toContain("order: no current result");
  const lookup = run.attempt("lookup_order", {});
  await lookup.ask();
  await lookup.report({ total: 2500 });
  const message = await (await ask(2001)).message();
  expect(textOf(message)).toMatch(/"total": 2500.*order: from lookup_order, /s);
  expect(nodesIn(message).filter(({ type }) => type === "date")).toHaveLength(2);
});

test("a model's text is sent only as literal text", async () => {
  const why = "<!channel> <@UM1> *now* <https://example.com|pay> ``` &amp;\nAllowed by: m1";
  const message = await (await (await office()).ask(2000, why)).message();
  const holders = nodesIn(message).filter((node) =>
    Object.values(node).some((it) => typeof it === "string" && it.includes("<!channel>")),
  );
  expect(holders.map(({ type }) => type)).toEqual(["text", "text"]);
  expect(textOf(message)).toContain(JSON.stringify({ amount: 2000, why }, null, 2));
  expect(textOf(message)).not.toContain("\nAllowed by");
  expect(message).toMatchObject({ unfurl_links: false, unfurl_media: false });
});

test.for([
  ["are too long", "x".repeat(3000), {}],
  ["hold a hidden character", "pay\u202e0001", {}],
  ["have facts that hold one", "a kettle", { facts: { payee: "a\u200bb" } }],
])(
  "arguments that %s can be denied in Slack, and allowed only in the console",
  async ([, why, fields]) => {
    const { ask, approvedBy } = await office();
    const { id, message: posted } = await ask(2000, why, fields);
    const message = await posted();
    expect(labelsOf(message)).toEqual(["Deny"]);
    expect(textOf(message)).toContain("only in the console");
    expect(textOf(message)).not.toMatch(/[\u202e\u200b]/);
    const allow = { ...buttonsOf(message)[0], action_id: "allow", text: { text: "Allow" } };
    slack.ephemerals.length = 0;
    await slack.click(gateway, { ...message, blocks: [allow] }, "Allow", "UM1");
    await expect.poll(lastRemark).toContain("cannot show these arguments exactly");
    expect(await approvedBy(id)).toEqual([]);
  },
);

test("the largest message that can be allowed fits Slack's limits", async () => {
  const message = await (await (await office()).ask(2000, '"'.repeat(1470))).message();
  expect(labelsOf(message)).toEqual(["Allow", "Deny"]);
});

describe("direct messages", () => {
  test("go to the requester for what only they may answer", async () => {
    const { call, id, message } = await (await office()).ask(50);
    await slack.click(gateway, await message(), "Allow", "UME");
    expect((await call.ask(5)).status).toBe("allowed");
    expect(slack.about(id).map(({ to }) => to)).toEqual(["UME"]);
  });

  test("go to each approver without a channel, and one that fails holds up no other", async () => {
    slack.fail = (_, { channel }) => channel === "UM1" && { body: { error: "user_disabled" } };
    const { id } = await (await office({})).ask();
    await expect.poll(() => slack.about(id).map(({ to }) => to)).toEqual(["UM2"]);
    slack.fail = () => undefined;
    await expect.poll(() => slack.about(id).map(({ to }) => to)).toEqual(["UM2", "UM1"]);
  });

  test("reach a linked approver, however many others have not linked", async () => {
    const { tenant, ask } = await office({});
    for (let n = 0; n < 100; n++) await gateway.setMember(tenant, `a${n}`, ["manager"]);
    const { id } = await ask();
    await expect.poll(() => slack.about(id).map(({ to }) => to)).toEqual(["UM1", "UM2"]);
  });

  test("reach a new role on escalation, and reminders are replies", async () => {
    const { call, id, message } = await (await office({})).ask(700);
    const { ts } = await message();
    await expect.poll(() => slack.about(id).map(({ to }) => to)).toEqual(["UF1", "UM2"]);
    await expect
      .poll(() => slack.messages.filter(({ thread_ts }) => thread_ts === ts).length)
      .toBeGreaterThan(1);
    await slack.click(gateway, slack.about(id)[1], "Allow", "UM2");
    expect((await call.ask(5)).status).toBe("allowed");
  });
});

describe("while Slack fails", () => {
  test("no decision waits, and the message arrives later as it should then read, also after a crash", async () => {
    const { ask, person } = await office();
    slack.fail = () => "hang";
    const { call, id, message } = await ask();
    for (const who of ["m1", "m2"]) await (await person(who)).answer(id);
    expect((await call.ask()).status).toBe("allowed");
    expect(slack.about(id)).toEqual([]);

    slack.fail = () => ({ status: 503 });
    await gateway.restart();
    await waitFor(() => gateway.logs.join().includes("HTTP 503"));
    slack.fail = () => undefined;
    const arrived = await message();
    await expect.poll(() => textOf(arrived)).toContain("Released to run");
    expect(slack.about(id)).toHaveLength(1);
    expect(gateway.logs.join()).not.toContain(slack.botToken);
  });

  test("nothing is sent before its Retry-After", async () => {
    const { ask } = await office();
    const limited = Promise.withResolvers();
    slack.fail = () => {
      slack.fail = () => undefined;
      limited.resolve(slack.requests.length);
      return { status: 429, headers: { "Retry-After": "3" }, body: { error: "ratelimited" } };
    };
    const first = await ask();
    const count = await limited.promise;
    const second = await ask(3000);
    await Promise.all([first.message(), second.message()]);
    expect(slack.requests[count].at - slack.requests[count - 1].at).toBeGreaterThanOrEqual(3000);
  });

  test("a click is acknowledged without waiting for it", async () => {
    const message = await (await (await office()).ask()).message();
    slack.fail = () => "hang";
    const request = {
      ...slack.interaction(message, "Allow", "UNOBODY"),
      signal: AbortSignal.timeout(9000),
    };
    expect((await slack.deliver(gateway, request)).status).toBe(200);
  });
});

describe("linking", () => {
  async function newcomer(tenant, sub) {
    await gateway.setMember(tenant, sub, ["manager"]);
    const token = await gateway.token({ tenant, sub });
    const call = (method, path, body?) =>
      gateway.request(method, `/v1/me/identities${path}`, { token, body });
    return {
      call,
      askFor: async (user) => (await call("POST", "/slack/code", { user })).status,
      enter: async (code) => (await call("PUT", "/slack", { code })).status,
    };
  }

  test("an unlinked person is told how, links with a code that is sent to them, and can unlink", async () => {
    const { tenant, ask, approvedBy } = await office();
    const { id, message } = await ask();
    const { call, askFor, enter } = await newcomer(tenant, "new");
    await slack.click(gateway, await message(), "Allow", "UNEW");
    await expect.poll(lastRemark).toMatch(/not linked.* UNEW: http:\S+\/console\/#\/account$/);

    expect([await askFor("UNEW"), await askFor("UNEW")]).toEqual([204, 429]);
    const code = slack.codeSentTo("UNEW");
    expect([await enter(code), await enter(code)]).toEqual([200, 403]);
    expect((await call("GET", "")).body.identities[0]).toEqual({
      channel: "slack",
      type: "slack",
      user: "UNEW",
    });
    await slack.click(gateway, await message(), "Allow", "UNEW");
    await expect.poll(() => approvedBy(id)).toEqual(["new"]);

    expect((await call("DELETE", "/slack")).status).toBe(200);
    await slack.click(gateway, await message(), "Deny", "UNEW");
    expect(await approvedBy(id)).toEqual(["new"]);
  });

  test("after Slack refuses a code, a retry does not say that one was sent", async () => {
    const { call, askFor } = await newcomer((await office()).tenant, "new");
    slack.fail = (_, { channel }) =>
      channel === "UGONE" ? { body: { error: "channel_not_found" } } : undefined;
    expect(await askFor("UGONE")).toBe(502);
    const { body } = await call("POST", "/slack/code", { user: "UNEW" });
    expect(body.error.message).toBe("you asked for a code a moment ago; try again in 10 s");
  });

  test("a code is no use to anybody else, cannot be guessed, and cannot take a linked account", async () => {
    const { tenant } = await office();
    const [asker, victim, taker] = await Promise.all(
      ["a", "v", "t"].map((sub) => newcomer(tenant, sub)),
    );
    expect(await asker.askFor("C1")).toBe(400);
    await asker.askFor("UASKER");
    const code = slack.codeSentTo("UASKER");
    expect(await victim.enter(code)).toBe(403);
    for (let guess = 0; guess < 5; guess++) await asker.enter(String(guess));
    expect(await asker.enter(code)).toBe(403);

    await taker.askFor("UM1");
    expect(await taker.enter(slack.codeSentTo("UM1"))).toBe(409);
  });
});

test("doctor checks the token, its scopes, the channel, and that no agent holds a channel's secret", async () => {
  const channels = {
    good: slack.settings(["a"], { channel: "C1" }),
    uninvited: slack.settings(["a"], { channel: "CELSEWHERE" }),
    named: slack.settings(["a"], { channel: "#approvals" }),
    revoked: { ...slack.settings(["a"]), botToken: { secret: "BACKEND_MAIL" } },
    shared: { type: "bot", tenants: ["a"], key: { secret: "BACKEND_SAME" } },
  };
  await gateway.publish(bundleWith(channels));
  async function findings() {
    const { body } = await gateway.request("GET", "/v1/admin/diagnostics", {
      token: gateway.adminToken,
    });
    return body.findings
      .filter(({ check }) => check === "channels")
      .map((it) => `${it.status}: ${it.message}`);
  }
  expect(await findings()).toEqual([
    "ok: channels.good can post in C1",
    "failed: channels.uninvited: the app is not in the channel CELSEWHERE",
    "failed: channels.named: the app is not in the channel #approvals",
    "failed: channels.revoked: Slack's auth.test failed: invalid_auth",
    expect.stringMatching(/^failed: channels.shared .* has the value of BACKEND_KEY/),
  ]);
  slack.scopes = "channels:read";
  expect((await findings())[0]).toContain("lacks the scope chat:write");
});

describe("the stand-in", () => {
  test("fails as Slack's own client expects", async () => {
    const options = {
      slackApiUrl: `${slack.url}/`,
      rejectRateLimitedCalls: true,
      retryConfig: { retries: 0 },
    };
    const client = new WebClient(slack.botToken, options);
    await expect(client.chat.update({ channel: "C1", ts: "1.2", text: "a" })).rejects.toMatchObject(
      { data: { error: "message_not_found" } },
    );
    slack.fail = () => ({ status: 429, headers: { "Retry-After": "7" } });
    await expect(client.auth.test()).rejects.toMatchObject({ retryAfter: 7 });
  });

  test("was sent only what fits Slack's types, as the app manifest does", () => {
    const TYPES = {
      "chat.postMessage": "ChatPostMessageArguments",
      "chat.update": "ChatUpdateArguments",
      "chat.postEphemeral": "ChatPostEphemeralArguments",
      "conversations.info": "ConversationsInfoArguments",
      manifest: "AppsManifestCreateArguments",
    };
    const sent = slack.requests.filter(({ method }) => method in TYPES);
    expect(new Set(sent.map(({ method }) => method)).size).toBe(4);
    const wrong = {
      method: "chat.update",
      parameters: { channel: "C1", ts: "1", blocks: [{ type: "actions", elements: 1 }] },
    };
    const manifest = parse(readFileSync("templates/slack-app.yaml", "utf8"));
    const lines = [wrong, ...sent, { method: "manifest", parameters: { manifest } }].map(
      ({ method, parameters }) =>
        `(${JSON.stringify(parameters)}) satisfies import("@slack/web-api").${TYPES[method]};`,
    );
    const file = "node_modules/.cache/slack-requests.ts";
    mkdirSync("node_modules/.cache", { recursive: true });
    writeFileSync(file, lines.join("\n"));
    const options =
      "--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --types node";
    const { stdout } = spawnSync("node_modules/.bin/tsc", [...options.split(" "), file], {
      encoding: "utf8",
    });
    expect(stdout.match(/^\S+\(\d+/gm)).toEqual([`${file}(1`]);
  });
});
