import { env } from "cloudflare:workers";
import { expect, test } from "vitest";
import { gatewayInWorker } from "../support/in-worker.ts";
import { watchD1 } from "../support/watched-d1.ts";

const read = { action: "read", resourceType: "report" };
const gateway = await gatewayInWorker({
  version: 1,
  resourceTypes: { report: {} },
  agents: { assistant: { attach: { secret: "BACKEND_KEY" }, tools: [] } },
  roles: {
    service: { permissions: [{ action: "evaluate", resourceType: "policy" }, read] },
    analyst: { permissions: [{ ...read, when: "principal.attributes.cleared" }] },
  },
});
const watched = watchD1(env.DB);
gateway.settings.DB = watched.db;

const analyst = { roles: ["analyst"], attributes: { cleared: true } };
const member = (method, tenant, id, body?) =>
  gateway.administer(method, `/tenants/${tenant}/members/${encodeURIComponent(id)}`, body);

async function allowedAmong(ids: string[]) {
  const { body } = await gateway
    .user("acme", "app", ["service"])
    .request("POST", "/access/v1/evaluations", {
      action: { name: "read" },
      resource: { type: "report", id: "q3" },
      evaluations: ids.map((id) => ({ subject: { type: "user", id } })),
    });
  expect(body.evaluations).toHaveLength(ids.length);
  return ids.filter((_, index) => body.evaluations[index].decision);
}

test("a batch of 100 subjects reads their memberships in one query", async () => {
  const odd = `o'"\\é`;
  const ids = [odd, ...Array.from({ length: 99 }, (_, index) => `${index}`)];
  for (const id of [odd, "1", "2", "3", "98"]) await member("PUT", "acme", id, analyst);
  await member("PUT", "acme", "2", { ...analyst, attributes: { cleared: false } });
  await member("DELETE", "acme", "3");
  await member("PUT", "globex", "4", analyst);
  await allowedAmong(["app"]);

  watched.trips.length = 0;
  expect(await allowedAmong(ids)).toEqual([odd, "1", "98"]);
  expect(watched.trips.filter((sql) => sql.includes("pieces"))).toHaveLength(1);
  expect(watched.largest.parameters).toBeLessThanOrEqual(100);
});

test("a membership that is removed while a batch loads no longer counts", async () => {
  await member("PUT", "acme", "leaver", analyst);
  await allowedAmong(["app"]);
  watched.intercept = async (sql, send) => {
    const rows = await send();
    if (sql.includes("pieces")) {
      watched.intercept = undefined;
      await member("DELETE", "acme", "leaver");
    }
    return rows;
  };
  expect(await allowedAmong(["leaver", "stranger"])).toEqual([]);
});
