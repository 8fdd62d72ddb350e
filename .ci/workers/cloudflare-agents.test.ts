import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { OWN_WRANGLER, ROOT } from "../../scripts/lib/wrangler.ts";
import { createSecret } from "../../src/cli/dev/keys.ts";
import { freePort, LOOPBACK, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { firstReply, startService } from "../../src/cli/dev/processes.ts";
import { migrate, settingsFile, writeEnvFile } from "../../src/cli/dev/wrangler.ts";
import { startIssuer } from "../../test/support/issuer.ts";
import { readReply, send } from "../../test/support/request.ts";
import { openSocket } from "../../test/support/socket.ts";

const cwd = join(ROOT, "examples/cloudflare-agents");

test("a Cloudflare Agents backend and the gateway reach each other through bindings alone", {
  timeout: 180_000,
}, async () => {
  const folder = await mkdtemp(join(tmpdir(), "countersign-workers-"));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  const issuer = await startIssuer();
  onTestFinished(issuer.stop);
  const ADMIN_TOKEN = createSecret();
  const AUTH_ISSUERS = JSON.stringify([issuer.settings]);
  await writeEnvFile(settingsFile(folder), {
    AUTH_ISSUERS,
    ADMIN_TOKEN,
    RUN_TOKEN_SECRET: createSecret(),
  });
  await migrate({ cli: OWN_WRANGLER.cli, folder, config: join(cwd, "gateway.toml") });

  const port = await freePort();
  const url = loopbackUrl(port);
  const workers = startService({
    name: "the two Workers",
    cwd,
    args: [
      ...[OWN_WRANGLER.cli, "dev", "-c", "gateway.toml", "-c", "wrangler.toml"],
      ...["--ip", LOOPBACK, "--port", String(port), "--inspector-port", "0", "--log-level", "warn"],
      ...["--env-file", settingsFile(folder), "--persist-to", join(folder, "state")],
    ],
    env: { WRANGLER_REGISTRY_PATH: join(folder, "registry") },
  });
  onTestFinished(workers.stop);
  await firstReply(workers, `${url}/health`);
  const admin = async (method, path, body?) =>
    (await readReply(await send(method, `${url}/v1/admin/${path}`, { token: ADMIN_TOKEN, body })))
      .body;
  await admin("PUT", "bundle", await readFile(join(cwd, "countersign.yaml"), "utf8"));
  expect((await admin("GET", "diagnostics")).findings).toContainEqual(
    expect.objectContaining({ check: "backends", status: "ok" }),
  );

  const token = await issuer.token();
  const socket = await openSocket({ url }, { token, threadId: "t1" });
  async function refund(allow: boolean) {
    socket.send({ type: "message", text: "Refund 240 on A-1" });
    const { authorizationId } = await socket.next("tool_authorization");
    await expect
      .poll(
        async () =>
          (await send("POST", `${url}/v1/approvals/${authorizationId}`, { token, body: { allow } }))
            .status,
      )
      .toBe(204);
    return (await socket.next("done")).text;
  }
  expect(await refund(false)).toContain("I did not run refund_order");
  expect(await refund(true)).toContain("I refunded $240.00 on A-1, which leaves $760.00");
  await socket.close();
});
