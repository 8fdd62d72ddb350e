import { env } from "cloudflare:workers";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { changeMember } from "../../src/server/admin/change-member.ts";
import { publishBundle, publishTenantPolicy } from "../../src/server/admin/policies.ts";
import { policySubject } from "../../src/server/db/documents.ts";
import { memberSubject, readMembership } from "../../src/server/db/memberships.ts";
import { loadPolicyContext } from "../../src/server/db/policy-cache.ts";
import { assertMigrated } from "../../src/server/db/query.ts";
import { outage, watchD1 } from "../support/watched-d1.ts";

const bundle = (roles = {}) =>
  JSON.stringify({
    version: 1,
    agents: { assistant: { attach: { secret: "BACKEND_KEY" }, tools: [] } },
    defaultRoles: ["member"],
    roles: {
      member: { permissions: [{ action: "open", resourceType: "conversation" }] },
      support: { permissions: [] },
      owner: { permissions: [{ action: "write", resourceType: "member" }] },
      ...roles,
    },
  });

const user = (principalId, claimedRoles = []) => ({
  principalId,
  tenantId: "acme",
  claimedRoles,
  claims: {},
  expiresAt: Infinity,
});
const member = (id) => memberSubject("acme", id);
const setRoles = (env, id, roles) =>
  changeMember(env, { kind: "administrator" }, member(id), { roles }, undefined);
const pass = (ms) => vi.setSystemTime(Date.now() + ms);

// `here` has caches of its own, so a change made through `env` is one made in another isolate.
let d1: ReturnType<typeof watchD1>;
let here: typeof env;

beforeEach(async () => {
  await env.DB.exec("DELETE FROM pieces; DELETE FROM changes");
  await publishBundle(env, bundle(), undefined);
  d1 = watchD1(env.DB);
  here = { ...env, DB: d1.db };
  vi.useFakeTimers({ toFake: ["Date"] });
});
afterEach(() => vi.useRealTimers());

test("roles are the defaults, the membership and the claim, less those that the bundle lacks", async () => {
  const version = await setRoles(env, "user-1", ["support", "gone"]);
  const { policy, context } = await loadPolicyContext(here, user("user-1", ["owner", "unknown"]));
  expect(context.roleIds.toSorted()).toEqual(["member", "owner", "support"]);
  expect(policy.version).toBe(version);
});

test("a crowd of requests costs one small query every five seconds", async () => {
  const identity = user("user-1");
  const crowd = () =>
    Promise.all(Array.from({ length: 30 }, () => loadPolicyContext(here, identity)));
  await crowd();
  expect(d1.trips.splice(0)).toHaveLength(5);
  const { bundle } = (await loadPolicyContext(here, identity)).policy;
  pass(4999);
  await crowd();
  expect(d1.trips).toHaveLength(0);
  pass(1);
  expect((await crowd()).every(({ policy }) => policy.bundle === bundle)).toBe(true);
  expect(d1.trips).toHaveLength(1);
});

test("a change made elsewhere is seen within five seconds, and at once when asked afresh", async () => {
  const rolesOf = async (options?) =>
    (await loadPolicyContext(here, user("user-1"), options)).context.roleIds;
  await rolesOf();
  await setRoles(env, "user-1", ["support"]);
  pass(5000);
  d1.trips.length = 0;
  expect(await rolesOf()).toContain("support");
  expect(d1.trips).toHaveLength(4);
  await setRoles(env, "user-1", []);
  expect(await rolesOf({ fresh: true })).not.toContain("support");
});

describe("a tenant's policy", () => {
  const close = (id) => {
    const rule = { id, action: "open", resourceType: "conversation", deny: "Closed." };
    const text = JSON.stringify({ restrictions: [rule] });
    return publishTenantPolicy(env, { kind: "administrator" }, policySubject("acme"), text, {});
  };
  const rulesOf = async (tenantId = "acme", options = {}) =>
    (await loadPolicyContext(here, { ...user("user-1"), tenantId }, options)).policy
      .tenantRestrictions;

  test("is its own alone, and is the one of the version that the decision names", async () => {
    await rulesOf("other");
    await close("late");
    expect(await rulesOf()).toBeUndefined();
    pass(5000);
    expect(await rulesOf()).toBeDefined();
    expect(await rulesOf("other")).toBeUndefined();
  });

  test("costs no query while nothing changes, and is read and compiled only when it must be", async () => {
    await close("first");
    const first = await rulesOf();
    d1.trips.length = 0;
    pass(5000);
    expect(await rulesOf()).toBe(first);
    expect(d1.trips).toHaveLength(1);

    let answers = "";
    d1.intercept = async (_, send) => {
      const answer = await send();
      answers += JSON.stringify(answer);
      return answer;
    };
    await setRoles(env, "user-2", ["support"]);
    expect(await rulesOf("acme", { fresh: true })).toBe(first);
    await publishBundle(env, bundle({ extra: {} }));
    expect(await rulesOf("acme", { fresh: true })).not.toBe(first);
    expect(answers).not.toContain("Closed.");
    await close("second");
    await rulesOf("acme", { fresh: true });
    expect(answers).toContain("Closed.");
  });

  test("that cannot be read is not passed over", async () => {
    await close("first");
    d1.intercept = (sql, send) => (sql.includes("left join") ? outage(sql, send) : send());
    await expect(rulesOf()).rejects.toMatchObject({ code: "unavailable" });
  });
});

test("a membership is read as of the version that the decision names", async () => {
  const { policy } = await loadPolicyContext(here, user("user-1"));
  await setRoles(env, "user-2", ["support"]);
  const second = await loadPolicyContext(here, user("user-2"));
  expect([second.policy.version, second.context.roleIds]).toEqual([policy.version, ["member"]]);
});

test("a change made here is seen at once, even if an older answer arrives after it", async () => {
  d1.intercept = async (_, send) => {
    d1.intercept = undefined;
    const answer = await send();
    await setRoles(here, "user-1", ["support"]);
    return answer;
  };
  await loadPolicyContext(here, user("user-1"));
  expect((await loadPolicyContext(here, user("user-1"))).context.roleIds).toContain("support");
});

test("a policy that cannot be refreshed is not used past five seconds from its query", async () => {
  const identity = user("user-1");
  d1.intercept = (_, send) => {
    d1.intercept = undefined;
    pass(2000);
    return send();
  };
  await loadPolicyContext(here, identity);
  d1.intercept = outage;
  pass(2999);
  await loadPolicyContext(here, identity);
  pass(1);
  await expect(loadPolicyContext(here, identity)).rejects.toMatchObject({ code: "unavailable" });
  d1.intercept = undefined;
  expect((await loadPolicyContext(here, identity)).policy.version).toBe(1);
});

test("a query that hangs fails its own request and does not hold the others", async () => {
  vi.useRealTimers();
  d1.intercept = () => {
    d1.intercept = undefined;
    return new Promise(() => {});
  };
  const [first, second] = await Promise.allSettled([
    loadPolicyContext(here, user("user-1")),
    loadPolicyContext(here, user("user-2")),
  ]);
  expect([first.reason.code, second.status]).toEqual(["unavailable", "fulfilled"]);
});

test("before a bundle is published, the error says how to publish one", async () => {
  await env.DB.exec("DELETE FROM pieces; DELETE FROM changes");
  await expect(loadPolicyContext(here, user("user-1"))).rejects.toMatchObject({
    code: "capability_unavailable",
    message: expect.stringContaining("PUT /v1/admin/bundle"),
  });
});

test("a missing table is told apart from an outage", async () => {
  await assertMigrated(here.DB);
  await env.DB.exec("ALTER TABLE audit_events RENAME TO away");
  const missing = await assertMigrated(here.DB).catch((error) => error);
  await env.DB.exec("ALTER TABLE away RENAME TO audit_events");
  expect(missing).toMatchObject({
    code: "capability_unavailable",
    message: expect.stringContaining("migrations apply DB"),
  });
  d1.intercept = outage;
  await expect(assertMigrated(here.DB)).rejects.toMatchObject({ code: "unavailable" });
});

test("a 4 MiB bundle is stored within the limits of production's D1", async () => {
  await publishBundle(here, `# ${"€".repeat(1_390_000)}\n${bundle()}`, undefined);
  expect(d1.largest.bytes).toBeLessThan(2_000_000);
  expect(d1.largest.parameters).toBeLessThan(100);
});

test("a change whose audit event cannot be stored is not stored either", async () => {
  await env.DB.exec(
    "CREATE TRIGGER full BEFORE INSERT ON audit_events BEGIN SELECT raise(ABORT, 'full'); END",
  );
  const failure = await setRoles(here, "user-1", ["support"]).catch((error) => error);
  await env.DB.exec("DROP TRIGGER full");
  expect(failure.code).toBe("unavailable");
  expect(await readMembership(env.DB, member("user-1"))).toBeUndefined();
});

describe("a user's change is decided again when, just before it is written,", () => {
  async function grantSupportDespite(interference) {
    await setRoles(env, "user-1", ["owner", "support"]);
    d1.intercept = async (sql, send) => {
      if (!sql.includes("insert into")) return send();
      d1.intercept = undefined;
      await interference();
      return send();
    };
    const actor = { kind: "user", identity: user("user-1") };
    return changeMember(here, actor, member("user-2"), { roles: ["support"] }, undefined);
  }

  test.each([
    ["the member gains a role that the user lacks", () => setRoles(env, "user-2", ["manager"])],
    ["the user loses the role", () => setRoles(env, "user-1", ["owner"])],
    [
      "the bundle withdraws the permission",
      () => publishBundle(env, bundle({ owner: { permissions: [] } }), undefined),
    ],
  ])("%s", async (_, interference) => {
    await expect(grantSupportDespite(interference)).rejects.toMatchObject({ code: "forbidden" });
    expect((await readMembership(env.DB, member("user-2")))?.content.roles ?? []).not.toContain(
      "support",
    );
  });

  test("the member is given attributes, which it then keeps", async () => {
    const attributes = { region: "eu" };
    await grantSupportDespite(() =>
      changeMember(
        env,
        { kind: "administrator" },
        member("user-2"),
        { roles: [], attributes },
        undefined,
      ),
    );
    expect((await readMembership(env.DB, member("user-2"))).content).toEqual({
      roles: ["support"],
      attributes,
    });
  });
});
