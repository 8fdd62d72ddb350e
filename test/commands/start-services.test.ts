import { expect, onTestFinished, test } from "vitest";
import { ROOT } from "../../scripts/lib/wrangler.ts";
import { freePort, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { firstReply, runStep, startService } from "../../src/cli/dev/processes.ts";
import { startProcess } from "../support/process.ts";

/** A service whose child holds the port, as workerd does for wrangler. It replies with the parent's pid. */
function parentOfServer(port: number) {
  const server = `
    http.createServer((_, reply) => reply.end(String(process.ppid))).listen(${port}, "127.0.0.1");
    setTimeout(() => process.exit(), 60_000);`;
  const parent = `child_process.spawn(process.execPath, ["--eval", ${JSON.stringify(server)}])`;
  return { name: "the service", args: ["--eval", parent] };
}

const expectFree = (port: number) => expect.poll(() => freePort(port)).toBe(port);

test("a service that is killed is reported, and its children end with it", async () => {
  const port = await freePort();
  const service = startService(parentOfServer(port));
  onTestFinished(service.stop);
  const reply = await firstReply(service, loopbackUrl(port));

  process.kill(Number(await reply.text()), "SIGKILL");
  await expect.poll(() => service.ended.reason?.message).toBe("the service stopped (SIGKILL)");
  await expectFree(port);
});

test("services end even when their starter is killed outright", async () => {
  const port = await freePort();
  const script = `
    import { firstReply, startService } from "./src/cli/dev/processes.ts";
    await firstReply(startService(${JSON.stringify(parentOfServer(port))}), "${loopbackUrl(port)}");
    console.log("serving");`;
  const starter = startProcess(process.execPath, ["--eval", script], { cwd: ROOT });
  await starter.printed(/serving/);

  await starter.stop("SIGKILL");
  await expectFree(port);
});

test("a service that ends while starting is reported by name", async () => {
  const service = startService({ name: "the service", args: ["--eval", "process.exit(3)"] });
  await expect(firstReply(service, loopbackUrl(await freePort()))).rejects.toThrow(
    "the service stopped (exit code 3)",
  );
});

test("a failed step shows its output", async () => {
  const args = ["--eval", "console.error('no such table'); process.exit(1)"];
  await expect(runStep({ name: "migrating", args })).rejects.toThrow(
    "migrating failed:\nno such table",
  );
});
