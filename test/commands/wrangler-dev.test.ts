import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { OWN_WRANGLER, ROOT } from "../../scripts/lib/wrangler.ts";
import { createSecret } from "../../src/cli/dev/keys.ts";
import { freePort, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { firstReply } from "../../src/cli/dev/processes.ts";
import {
  migrate,
  settingsFile,
  startWranglerDev,
  writeEnvFile,
} from "../../src/cli/dev/wrangler.ts";
import { startIssuer } from "../support/issuer.ts";
import { readReply, send } from "../support/request.ts";
import { openSocket } from "../support/socket.ts";

test("wrangler dev needs only three settings and the migrations", {
  timeout: 120_000,
}, async () => {
  const folder = await mkdtemp(join(tmpdir(), "countersign-dev-"));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  const issuer = await startIssuer();
  onTestFinished(issuer.stop);
  const ADMIN_TOKEN = createSecret();
  await writeEnvFile(settingsFile(folder), {
    AUTH_ISSUERS: JSON.stringify([issuer.settings]),
    ADMIN_TOKEN,
    RUN_TOKEN_SECRET: createSecret(),
  });
  const wrangler = { ...OWN_WRANGLER, folder };
  await migrate(wrangler);

  const port = await freePort();
  const url = loopbackUrl(port);
  const gateway = startWranglerDev(wrangler, port);
  onTestFinished(gateway.stop);
  expect((await firstReply(gateway, `${url}/health`)).status).toBe(200);

  const body = await readFile(join(ROOT, "countersign.yaml"), "utf8");
  const published = await send("PUT", `${url}/v1/admin/bundle`, { token: ADMIN_TOKEN, body });
  expect(await readReply(published)).toMatchObject({ status: 200, body: { policyVersion: 1 } });

  const socket = await openSocket({ url }, { token: await issuer.token(), threadId: "thread-1" });
  expect(socket.ready.pending).toEqual([]);
  await socket.close();
});
