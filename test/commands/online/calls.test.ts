import { afterAll, beforeAll, expect, test } from "vitest";
import { countersign } from "../../support/cli.ts";
import { type Gateway, startGateway } from "../../support/gateway.ts";
import { loseRefund } from "../../support/lost-call.ts";
import { shopBundle } from "../../support/shop.ts";

let gateway: Gateway;
beforeAll(async () => {
  gateway = await startGateway({ bundle: shopBundle() });
});
afterAll(() => gateway?.stop());

test("`unknown` lists a lost call until `settle` records how it ended, once", async () => {
  const { callId, tenant } = await loseRefund(gateway);
  const env = { COUNTERSIGN_URL: gateway.url, COUNTERSIGN_TOKEN: gateway.adminToken };
  const run = (...args: string[]) => countersign([...args, "--tenant", tenant], { env });

  expect((await run("unknown")).stdout).toContain(
    `${callId}  user-1  refund_order  {"amount":5}\n1 call`,
  );
  expect(await run("settle", callId, "maybe")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("not_run"),
  });
  expect((await run("settle", callId, "not_run", "--note", "not at the bank")).code).toBe(0);
  expect(await run("settle", callId, "failed")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("settled already"),
  });
  expect(JSON.parse((await run("unknown", "--json")).stdout)).toEqual({ calls: [] });
  await expect
    .poll(() => gateway.audit(tenant, { callId, kind: "executed" }))
    .toMatchObject([{ code: "not_run", reason: "not at the bank", approverId: "ADMIN_TOKEN" }]);
});
