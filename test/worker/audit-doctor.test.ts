import { env } from "cloudflare:workers";
import { expect, test } from "vitest";
import { checkAudit, checkSize } from "../../src/server/admin/diagnostics/audit.ts";
import { gatewayInWorker } from "../support/in-worker.ts";

test("doctor warns as D1 fills, and says what would help", () => {
  expect(checkSize(6.9e9, false).status).toBe("ok");
  expect(checkSize(7.2e9, false)).toMatchObject({
    status: "warning",
    message: expect.stringContaining("7.2 of its 10 GB"),
    repair: expect.stringContaining("AUDIT_ARCHIVE"),
  });
});

test("a bucket without a key is a warning, and an archive that is no longer bound fails searches", async () => {
  const faultsOf = async (settings) =>
    (await checkAudit(settings, undefined)).filter(({ status }) => status !== "ok");
  expect(await faultsOf(env)).toEqual([]);
  expect(await faultsOf({ ...env, AUDIT_ARCHIVE: env.TEST_BUCKET })).toMatchObject([
    { status: "warning" },
  ]);

  await env.DB.exec("update audit_progress set seq = 9");
  await env.DB.exec("insert into audit_chains values ('acme', 1, '', '', 9, '', 0, 0, 0, null)");
  expect(await faultsOf(env)).toMatchObject([{ status: "failed" }]);
  const { body } = await (await gatewayInWorker()).administer("GET", "/tenants/acme/audit");
  expect(body.error.message).toContain("bind it as AUDIT_ARCHIVE");
});
