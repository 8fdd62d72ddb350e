import { afterAll, beforeAll, expect, test } from "vitest";
import { countersign } from "../../support/cli.ts";
import { type Gateway, startGateway } from "../../support/gateway.ts";
import { newChat, shopBundle } from "../../support/shop.ts";

let gateway: Gateway;
beforeAll(async () => {
  gateway = await startGateway({ bundle: shopBundle() });
});
afterAll(() => gateway?.stop());

const run = (line: string) =>
  countersign(line.split(" "), {
    env: { COUNTERSIGN_URL: gateway.url, COUNTERSIGN_TOKEN: gateway.adminToken },
  });

test("`pause` stops calls and lists the pauses, and `unpause` lifts one", async () => {
  const agentRun = await (await newChat(gateway)).attach();
  const lookUp = () => agentRun.attempt("lookup_order", {}).ask();
  expect((await run("pause a/b --tool lookup_order --reason leak")).stdout).toContain(
    "Paused tool lookup_order.",
  );
  expect((await lookUp()).code).toBe("paused");
  expect((await run("pause")).stdout).toMatch(
    /a\/b {2}tool lookup_order {2}by ADMIN_TOKEN: leak\n1 pause\./,
  );
  expect((await run("unpause a/b")).code).toBe(0);
  expect((await lookUp()).status).toBe("allowed");
  expect(await run("unpause a/b")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/no such pause.*--owner/),
  });
});

test("`pause` never exits 0 when it has stopped nothing", async () => {
  for (const line of ["pause --agent assistant --reason leak", "pause incident"]) {
    expect(await run(line)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("nothing was paused"),
    });
  }
  expect(await run("pause typo --agent asistant --reason leak")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('did you mean "assistant"?'),
  });
});

test("`keys` prints a new key alone, lists it without its secret, and revokes it", async () => {
  const key = (
    await run("keys create --tenant acme --principal owner --agent assistant --expires 1h")
  ).stdout.trim();
  const open = async () =>
    (
      await gateway.request("POST", "/v1/runs", {
        token: key,
        body: { agent: "assistant", threadId: "t" },
      })
    ).status;
  expect(await open()).toBe(201);
  const [listed] = JSON.parse((await run("keys --tenant acme --json")).stdout).keys;
  expect(Date.parse(listed.expiresAt)).toBeGreaterThan(Date.now());
  expect((await run("keys list --tenant acme")).stdout).toContain(`${listed.id}  owner  assistant`);
  expect((await run(`keys revoke ${listed.id} --tenant acme`)).code).toBe(0);
  expect(await open()).toBe(401);
  expect((await run("keys create --tenant acme")).code).toBe(2);
});

test("`keys create` says which durations --expires takes", async () => {
  const create = (time) => run(`keys create --principal owner --agent assistant --expires ${time}`);
  expect(await create("90d")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("2160h for 90 days"),
  });
  expect((await create("2099-01-31T09:00:00+01:00")).code).toBe(0);
});
