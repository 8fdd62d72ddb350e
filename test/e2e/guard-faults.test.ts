import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { attach, relayed } from "countersign/guard";
import { afterAll, describe, test, vi } from "vitest";
import { close, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";

// The real gateway cannot be made to misbehave on cue, so these replies come from a script.

const call = { tool: "refund_order", toolCallId: "call_0", input: { amount: 240 } };
const request = { headers: { "countersign-run-token": "run-token" } };

const reply =
  (status: number, body?: unknown, headers = {}) =>
  (response) =>
    response.writeHead(status, headers).end(JSON.stringify(body));
const refusal = (status: number, code: string) =>
  reply(status, { error: { code, message: "why" } });
const allowed = (input: unknown = call.input) =>
  reply(200, { status: "allowed", input, obligations: [], policyVersion: 1 });
const parkedFor = (ms: number) => (response) =>
  reply(200, { status: "parked", expiresAt: new Date(Date.now() + ms).toISOString() })(response);
const reset = (response) => response.destroy();
const silence = () => {};
const after = (action: () => void, next) => (response) => {
  action();
  next(response);
};

const servers = [];
afterAll(() => Promise.all(servers.map(close)));

/** Answers /v1/run/calls from `replies`, repeating the last, and other routes with `otherwise`. */
async function scriptedGateway(replies, otherwise = reply(204)) {
  const received = [];
  const bodiesAt = (path: string) =>
    received.filter((sent) => sent.path === `/v1/run/${path}`).map((sent) => sent.body);
  const server = createServer(async (incoming, response) => {
    const { url: path, headers } = incoming;
    received.push({ path, headers, body: await json(incoming) });
    const scripted = replies[bodiesAt("calls").length - 1] ?? replies.at(-1);
    (path === "/v1/run/calls" ? scripted : otherwise)(response);
  });
  servers.push(server);
  const url = loopbackUrl(await listen(server));
  return { url, received, bodiesAt, run: relayed({ agent: "assistant", request, url }) };
}

describe.concurrent("a call does not run", () => {
  const under = (obligation: object) =>
    reply(200, { status: "allowed", input: call.input, obligations: [obligation] });

  test.for([
    ["resets every connection", "unavailable", [reset]],
    ["never answers", "unavailable", [silence]],
    ["keeps answering 502", "unavailable", [reply(502)]],
    ["is lost past a parked call's deadline", "unavailable", [parkedFor(200), reset]],
    ["answers with nothing", "unavailable", [reply(200)]],
    ["answers with an unknown status", "unavailable", [reply(200, { status: "fine" })]],
    ["allows with no input", "unavailable", [reply(200, { status: "allowed", obligations: [] })]],
    ["parks with no deadline", "unavailable", [reply(200, { status: "parked" })]],
    ["sets an unknown obligation", "capability_unavailable", [under({ kind: "watermark" })]],
    ["sets a redaction with no fields", "capability_unavailable", [under({ kind: "redact" })]],
    [
      "redirects",
      "capability_unavailable",
      [reply(307, {}, { location: "/v1/run/calls" }), allowed()],
    ],
    ["is some other server", "capability_unavailable", [reply(404)]],
    ["lacks a setting", "capability_unavailable", [refusal(503, "capability_unavailable")]],
    ["refuses the body", "invalid_input", [refusal(413, "too_large"), allowed()]],
    ["refuses the token", "run_ended", [refusal(401, "unauthorized"), allowed()]],
    ["forbids it", "no_permission", [refusal(403, "forbidden"), allowed()]],
  ])("when the gateway %s: %s", async ([, code, replies], { expect }) => {
    const { run, bodiesAt } = await scriptedGateway(replies);
    const execute = vi.fn();

    await expect(run.call(call, execute)).rejects.toMatchObject({ name: "CallDeniedError", code });
    expect(execute).not.toHaveBeenCalled();
    expect(bodiesAt("cancel")).toEqual([{ attempt: bodiesAt("calls")[0].attempt }]);
  });

  test.for([
    ["as it is being released", allowed()],
    ["as it is being parked", parkedFor(60_000)],
    ["while the gateway is failing", reply(500)],
  ])("when it is aborted %s", async ([, next], { expect }) => {
    const abort = new AbortController();
    const { run, received } = await scriptedGateway([after(() => abort.abort(), next), allowed()]);
    const execute = vi.fn();

    await expect(run.call({ ...call, signal: abort.signal }, execute)).rejects.toMatchObject({
      code: "run_ended",
    });
    expect(execute).not.toHaveBeenCalled();
    expect(received.map(({ path }) => path)).toEqual([
      "/v1/run/calls",
      "/v1/run/cancel",
      "/v1/run/results",
    ]);
  });

  test("when a 0.1.0 gateway releases an edit that has other facts", async ({ expect }) => {
    const { run } = await scriptedGateway([allowed({ amount: 100 })]);
    const facts = ({ amount }) => ({ amount });
    const execute = vi.fn();

    await expect(run.call({ ...call, facts }, execute)).rejects.toMatchObject({
      code: "approval_required",
    });
    expect(execute).not.toHaveBeenCalled();
  });

  const cyclic = [];
  cyclic.push(cyclic);

  test.for([
    [Number.NaN, "input.value is not a finite number"],
    [[{ n: Number.POSITIVE_INFINITY }], "input.value.0.n is not a finite number"],
    [{ toJSON: () => Number.NaN }, "input.value is not a finite number"],
    [2 ** 53, "input.value is an integer past"],
    [1n, "input.value is of type BigInt"],
    [new Set(["A-1"]), "input.value is of type Set"],
    [new Date(Number.NaN), "input.value is not a valid date"],
    ["\ud800", "input.value holds half of a surrogate pair"],
    [cyclic, "cyclic"],
  ])("when JSON would misrepresent its input (%#)", async ([value, reason], { expect }) => {
    const { run, received } = await scriptedGateway([allowed()]);

    await expect(run.call({ ...call, input: { value } }, vi.fn())).rejects.toMatchObject({
      code: "invalid_input",
      reason: expect.stringContaining(reason),
    });
    expect(received).toEqual([]);
  });
});

describe.concurrent("a call runs once", () => {
  test("through passing failures, as one attempt", async ({ expect }) => {
    const failures = [reset, reply(500), refusal(429, "rate_limited")];
    const { run, bodiesAt } = await scriptedGateway([...failures, parkedFor(60_000), allowed()]);
    const execute = vi.fn(() => "refunded");

    expect(await run.call(call, execute)).toBe("refunded");

    const [{ attempt }] = bodiesAt("results");
    expect(bodiesAt("calls")).toMatchObject(
      Array(5).fill({ ...call, attempt, honours: ["redact"] }),
    );
    expect(execute).toHaveBeenCalledOnce();
  });

  test("after an outage that would deny a call that was not parked", async ({ expect }) => {
    const backAt = Date.now() + 8000;
    const outage = (response) => (Date.now() < backAt ? reset : allowed())(response);
    const { run } = await scriptedGateway([parkedFor(60_000), outage]);

    expect(await run.call(call, () => "refunded")).toBe("refunded");
  });

  test("when a held poll fails, and is next asked about without a wait", async ({ expect }) => {
    const { run, bodiesAt } = await scriptedGateway([parkedFor(60_000), reset, reset, allowed()]);

    expect(await run.call(call, () => "refunded")).toBe("refunded");
    expect(bodiesAt("calls").map((body) => body.waitSeconds)).toEqual([0, 25, 0, 0]);
  });

  test("and keeps its result when that cannot be reported", async ({ expect }) => {
    const { run, bodiesAt } = await scriptedGateway([allowed()], reset);

    expect(await run.call(call, () => "refunded")).toBe("refunded");
    expect(bodiesAt("results").length).toBeGreaterThan(1);
  });

  test("with its own input, whatever the order of the released keys", async ({ expect }) => {
    const input = { on: new Date(0), ...JSON.parse('{"__proto__": 1, "toJSON": 2}') };
    const released = JSON.parse('{"toJSON": 2, "__proto__": 1, "on": "1970-01-01T00:00:00.000Z"}');
    const { run } = await scriptedGateway([allowed(released)]);

    expect(await run.call({ ...call, input }, (given) => given)).toBe(input);
  });

  test("with the released input, when that differs", async ({ expect }) => {
    const { run } = await scriptedGateway([allowed({ amount: 100 })]);

    expect(await run.call(call, (given) => given)).toEqual({
      edited: true,
      note: expect.any(String),
      input: { amount: 100 },
      output: { amount: 100 },
    });
  });

  test.for([9999, Number.NaN])(
    "as approved, if mutated to %d meanwhile",
    async (to, { expect }) => {
      const input = { amount: 240 };
      const mutate = () => Object.assign(input, { amount: to });
      const { run, bodiesAt } = await scriptedGateway([
        after(mutate, parkedFor(60_000)),
        allowed(),
      ]);

      expect(await run.call({ ...call, input }, (given) => given)).toEqual({ amount: 240 });
      expect(bodiesAt("calls").map((body) => body.input.amount)).toEqual([240, 240]);
    },
  );
});

describe("wiring", () => {
  test("discovery fails, and lists nothing, when the gateway is unreachable", async ({
    expect,
  }) => {
    const { run } = await scriptedGateway([], reset);

    await expect(run.discover(["refund_order"])).rejects.toMatchObject({ code: "unavailable" });
  });

  test("the run token is read from a web Request, and the URL from the environment", async ({
    expect,
  }) => {
    const { url, received } = await scriptedGateway([allowed()]);
    vi.stubEnv("COUNTERSIGN_URL", `${url}/`);
    const run = relayed({ agent: "assistant", request: new Request(url, request) });
    vi.unstubAllEnvs();

    await run.call(call, vi.fn());

    expect(received[0].headers.authorization).toBe("Bearer run-token");
  });

  test("a mistake names what to fix, and quotes no secret", async ({ expect }) => {
    const { url } = await scriptedGateway([]);
    const options = { agent: "assistant", url, token: "jwt", threadId: "t", key: "key" };

    expect(() => relayed({ ...options, request: { headers: {} } })).toThrow(
      /Countersign-Run-Token/,
    );
    expect(() => relayed({ ...options, request, url: "" })).toThrow(/COUNTERSIGN_URL/);
    expect(() => relayed({ ...options, request, url: "gateway:8787" })).toThrow(/COUNTERSIGN_URL/);
    await expect(attach({ ...options, key: "" })).rejects.toThrow(/COUNTERSIGN_BACKEND_KEY/);
    await expect(attach({ ...options, key: "se\ncret" })).rejects.toThrow(
      /^the token or key holds a character that no header can$/,
    );
  });
});
