import { env } from "cloudflare:workers";
import { expect, test } from "vitest";
import { version } from "../../package.json";
import { needs, officeBundle, onRefunds, refundWith } from "../support/approvals.ts";
import { gatewayInWorker } from "../support/in-worker.ts";
import { dumpStorage } from "./storage.ts";

const BUNDLE = officeBundle(
  { assistant: { tools: refundWith({ remember: "input.amount == approved.amount" }) } },
  {
    totals: {
      paid: { tools: ["refund_order"], sum: "input.amount", per: "tenant", window: "24h" },
    },
    restrictions: [
      onRefunds("large", "input.amount > 1000.0", needs(["manager"], 2)),
      onRefunds("budget", "totals.paid + input.amount > 2500.0", { deny: "over budget" }),
    ],
  },
);

// test/worker/released-storage.test.ts carries on from where this stops.
test("record a deployment with a call that waits for its second manager", async () => {
  const gateway = await gatewayInWorker(BUNDLE);
  await gateway.administer("PUT", "/tenants/acme/members/manager-2", { roles: ["manager"] });
  await gateway.administer("PUT", "/tenants/acme/policy", {
    restrictions: [onRefunds("unlucky", "input.amount == 13.0", { deny: "not thirteen" })],
  });
  const user = gateway.user("acme");
  const run = await user.attach();
  const allow = (who, { authorizationId }, more?) =>
    who.request("POST", `/v1/approvals/${authorizationId}`, { allow: true, ...more });

  await allow(user, await run.call("refund_order", { amount: 240 }, "done"), { remember: "1h" });
  await run.call("refund_order", { amount: 240 }, "done");
  await run.post("results", { attempt: "done", output: "paid 240" });
  await run.call("refund_order", { amount: 5 }, "released");
  const parked = await run.call("refund_order", { amount: 2000 }, "parked");
  await allow(user, parked);
  await allow(gateway.user("acme", "manager-1", ["manager"]), parked);
  await expect.poll(() => gateway.story("acme")).toHaveLength(11);

  // One event stays behind in the conversation's outbox.
  await env.DB.exec(
    "CREATE TRIGGER _down BEFORE INSERT ON audit_events BEGIN SELECT raise(FAIL, 'down'); END",
  );
  await run.call("refund_order", { amount: 13 }, "denied");

  const snapshot = {
    takenAt: Date.now(),
    runToken: run.token,
    authorizationId: parked.authorizationId,
    ...(await dumpStorage([
      ["CONVERSATIONS", run.conversationId],
      ["TENANTS", "acme"],
    ])),
  };
  await expect(`${JSON.stringify(snapshot, null, 1)}\n`).toMatchFileSnapshot(
    `./${version}/storage.json`,
  );
});
