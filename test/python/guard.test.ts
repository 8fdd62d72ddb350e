import { createServer } from "node:http";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { PENDING_RESULT } from "../../src/core/protocol/decision.ts";
import { BUNDLE } from "../scenarios/stage.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { newChat } from "../support/shop.ts";
import { startPython } from "./python.ts";

let gateway: Gateway;
beforeAll(async () => {
  gateway = await startGateway({ bundle: BUNDLE });
});
afterAll(() => gateway?.stop());

const PRELUDE = `
import asyncio, dataclasses, datetime, decimal, inspect, os, sys
from countersign import *
def opened(): return attach("assistant", token=os.environ["JWT"], thread_id="thread-1")
def show(act):
    try: print(act())
    except Exception as error: print(type(error).__name__, error)
`;

/** Runs a script for a person who has the conversation open. */
async function play(script: string, env: Record<string, string> = {}, agent?: string) {
  const chat = await newChat(gateway, agent);
  const socket = await chat.socket();
  const python = startPython(["-c", PRELUDE + script], {
    COUNTERSIGN_URL: gateway.url,
    COUNTERSIGN_BACKEND_KEY: gateway.backendKey,
    JWT: chat.token,
    ...env,
  });
  onTestFinished(async () => void (await Promise.all([python.stop(), socket.close()])));
  return {
    python,
    socket,
    async answer(allow: boolean, input?: object) {
      const question = await socket.next("tool_authorization");
      socket.send({ type: "answer", authorizationId: question.authorizationId, allow, input });
      return question;
    },
    lines: () => python.exited.then(() => python.output().trimEnd().split("\n")),
  };
}

test("a framework reads the same name, signature and docstring", async () => {
  const { lines } = await play(`
@guard
async def refund_order(amount: float, *, why: str = "late") -> str:
    "Refunds."
print(refund_order.__name__, inspect.signature(refund_order), refund_order.__doc__)
print(inspect.iscoroutinefunction(refund_order))
show(lambda: guard(lambda: (yield)))`);
  expect(await lines()).toEqual([
    "refund_order (amount: float, *, why: str = 'late') -> str Refunds.",
    "True",
    expect.stringMatching(/^TypeError .* is a generator/),
  ]);
});

test("the person sees the defaults, and neither sees nor edits the framework's context", async () => {
  const { answer, lines, socket } = await play(`
class Shop:
    @guard(context=["ctx"], call_id=lambda given: given["ctx"])
    def refund_order(self, ctx, amount, /, orderId="A-1", **rest): return [ctx, amount, rest]
with opened() as run:
    run.discover([Shop.refund_order])
    print(Shop().refund_order("call_7", 240, cls="x")["output"])`);
  const question = await answer(true, { amount: 20, orderId: "A-1", ctx: "forged" });
  expect(question.toolCallId).toBe("call_7");
  expect(question.input).toEqual({ amount: 240, orderId: "A-1", cls: "x" });
  expect(await lines()).toEqual(["['call_7', 20, {}]"]);
  await socket.next("done");
});

test("an edit keeps the arguments' types, and a failure after it still says what ran", async () => {
  const { answer, lines } = await play(`
@dataclasses.dataclass
class Terms:
    due: datetime.date
    fee: decimal.Decimal
@guard
def refund_order(orderId, amount, terms): raise ValueError(repr(terms))
with opened() as run:
    run.discover([refund_order])
    show(lambda: refund_order("A-1", 240, Terms(datetime.date(2030, 1, 2), decimal.Decimal("1.10"))))`);
  const input = { orderId: "A-1", amount: 240, terms: { due: "2031-01-02", fee: "1.10" } };
  expect((await answer(true, input)).input.terms).toEqual({ due: "2030-01-02", fee: "1.10" });
  const [line] = await lines();
  expect(JSON.parse(line.replace("EditedCallError ", ""))).toMatchObject({
    edited: true,
    input,
    error: "Terms(due=datetime.date(2031, 1, 2), fee=Decimal('1.10'))",
  });
});

test("an argument that is changed during the wait runs as it was allowed", async () => {
  const { answer, lines, python, socket } = await play(`
@guard
async def refund_order(orderId, amount, flags): return flags
async def main():
    async with opened() as run:
        await run.adiscover([refund_order])
        flags = [1]
        call = asyncio.create_task(refund_order("A-1", 240, flags))
        await asyncio.to_thread(input)
        flags[0] = True
        print("changed")
        print(await call)
asyncio.run(main())`);
  await expect.poll(() => socket.frames.map(({ type }) => type)).toContain("tool_authorization");
  python.child.stdin.write("\n");
  await python.printed(/changed/);
  await answer(true);
  expect(await lines()).toEqual(["changed", "[1]"]);
});

test("an input that JSON would misrepresent is denied", async () => {
  const { lines } = await play(`
cyclic = []; cyclic.append(cyclic)
with opened() as run:
    run.discover(["lookup_order"])
    for id in [float("nan"), float("-inf"), 2**53, {1}, {1: 2}, "\\ud800", cyclic, 2**53 - 1]:
        show(lambda: run.call("lookup_order", {"orderId": "A-1", "id": id}, lambda _: "ran"))`);
  const reasons = ["finite", "finite", "2\\^53", "type set", "key", "surrogate", "cyclic"];
  expect(await lines()).toEqual([
    ...reasons.map((reason) => expect.stringMatching(`^CallDeniedError .*${reason}`)),
    "ran",
  ]);
});

test("every error has the base class, and a denial keeps its cause", async () => {
  const { lines } = await play(`
kinds = [CountersignError, CallDeniedError, EditedCallError, OutputWithheldError]
print([issubclass(kind, CountersignBaseError) for kind in kinds])
print(issubclass(CallDeniedError, CountersignError))
with opened() as run:
    try: run.call("lookup_order", {"orderId": {1}}, lambda _: "ran")
    except CountersignBaseError as error: print(type(error.__cause__).__name__)`);
  expect(await lines()).toEqual(["[True, True, True, True]", "False", "ValueError"]);
});

test("under a redaction, neither prose nor an error gets out", async () => {
  const { lines } = await play(`
with opened() as run:
    run.discover(["lookup_order"])
    for tool in [lambda _: "card 4242", lambda _: int("card 4242")]:
        try: run.call("lookup_order", {"orderId": "private"}, tool)
        except OutputWithheldError as error: print(error.tool_failed, error.__context__)`);
  expect(await lines()).toEqual(["False None", "True None"]);
});

test("a free call does not wait behind 60 parked ones, and cancelling withdraws them all", async () => {
  const { lines, python, socket } = await play(`
@guard
async def refund_order(orderId, amount): print("ran", amount)
async def main():
    async with opened() as run:
        await run.adiscover([refund_order])
        parked = [asyncio.create_task(refund_order("A-1", 100 + n)) for n in range(60)]
        await asyncio.to_thread(input)
        await refund_order("A-1", 5)
        for task in parked: task.cancel()
        await asyncio.to_thread(input)
asyncio.run(main())`);
  for (let n = 0; n < 60; n++) await socket.next("tool_authorization");
  python.child.stdin.write("\n");
  for (let n = 0; n < 60; n++) expect((await socket.next("signal")).code).toBe("run_ended");
  python.child.stdin.write("\n");
  expect(await lines()).toEqual(["ran 5"]);
});

test("wiring that is missing is named, and nothing runs", async () => {
  const { lines } = await play(`
tool = guard(name="lookup_order")(lambda: "ran")
show(tool)
show(lambda: relayed("assistant", {}))
show(lambda: relayed("assistant", {"countersign-run-token": "secret\\n"}))
show(lambda: attach("assistant", token="t", thread_id="t", url="file:///gateway"))
with relayed("assistant", {"countersign-run-token": "t"}): show(tool)`);
  const printed = await lines();
  const causes = ["no current run", "Run-Token", "no header can", "http or https", "tool_call"];
  expect(printed).toEqual(causes.map((cause) => expect.stringContaining(cause)));
  expect(printed.join()).not.toContain("secret");
});

test("a redirect is not followed", async () => {
  const paths: unknown[] = [];
  const server = createServer((request, response) => {
    paths.push(request.url);
    response.writeHead(303, { Location: "/elsewhere" }).end();
  });
  onTestFinished(() => void server.close());
  const COUNTERSIGN_URL = loopbackUrl(await listen(server));
  const { lines } = await play("show(opened().__enter__)", { COUNTERSIGN_URL });
  expect(await lines()).toEqual([expect.stringContaining("answered HTTP 303")]);
  expect(paths).toEqual(["/v1/runs"]);
});

test("a gated tool that no guard can hold is left out, with a warning", async () => {
  const { lines } = await play(`
with opened() as run: print(run.discover(["lookup_order", "refund_order"], unguarded=["refund_order"]))`);
  expect((await lines()).sort()).toEqual([
    "['lookup_order']",
    expect.stringMatching(/"refund_order".*runsAt/),
  ]);
});

test("an empty id is the call's id", async () => {
  const { answer, lines } = await play(`
with opened() as run, tool_call(""):
    run.discover(["refund_order"])
    print(run.call("refund_order", {"orderId": "A-1", "amount": 240}, lambda _: "refunded"))`);
  expect((await answer(true)).toolCallId).toBe("");
  expect(await lines()).toEqual(["refunded"]);
});

test("a deferred call is resumed with its declared types, and its callId", async () => {
  const { answer, lines } = await play(
    `
import time
@dataclasses.dataclass
class Line:
    price: decimal.Decimal
@guard(context=["ctx"])
def refund_order(ctx, orderId: str, amount: float, on: datetime.date | None, lines: list[Line]):
    return [ctx, amount, repr(on), repr(lines), current_call_id() == call.call_id]
with attach("patient", token=os.environ["JWT"], thread_id="thread-1") as run:
    run.discover([refund_order])
    show(lambda: refund_order("first", "A-1", 240, datetime.date(2027, 1, 4), [Line(decimal.Decimal("1.10"))]))
[call] = run.deferred
for _ in range(200):
    try:
        with resume("patient", resume_id=call.resume_id) as run:
            print(run.thread_id, run.run_approved([refund_order], ctx="second"))
    except NotResumableError as error:
        if error.state != "pending": sys.exit(print(error.state))
        time.sleep(0.05)`,
    {},
    "patient",
  );
  await answer(true);
  expect(await lines()).toEqual([
    `CallDeferredError ${JSON.stringify(PENDING_RESULT)}`,
    `thread-1 ['second', 240, 'datetime.date(2027, 1, 4)', "[Line(price=Decimal('1.10'))]", True]`,
    "claimed",
  ]);
});

/** Defers a refund, and runs `then` in a resumed run for as long as one opens, twice at most. */
const resuming = (then: string, parameters = 'orderId, amount, why="late", shop="ours"') => `
import time
@guard(context=["shop"])
def refund_order(${parameters}): return [amount, why, shop]
with attach("patient", token=os.environ["JWT"], thread_id="thread-1") as run:
    run.discover([refund_order])
    try: refund_order("A-1", 240)
    except CallDeferredError as error: call = error.call
opens = 0
for _ in range(200):
    try:
        with resume("patient", resume_id=call.resume_id) as run: show(lambda: ${then})
        if (opens := opens + 1) == 2: break
    except NotResumableError as error:
        if error.state != "pending": sys.exit(print(error.state))
        time.sleep(0.05)`;

test("run_approved refuses a function that is not guarded, which would run with no claim", async () => {
  const script = resuming("run.run_approved([refund_order.__wrapped__])");
  const { answer, lines } = await play(script, {}, "patient");
  await answer(true);
  const refusal = expect.stringMatching(/^CountersignError .*"refund_order".*@countersign.guard/);
  expect(await lines()).toEqual([refusal, refusal]);
});

test.for([
  ["leaves out a default", { orderId: "A-1", amount: 5 }, "[5, 'late', 'ours']"],
  [
    "names the framework's context",
    { orderId: "A-1", amount: 240, why: "late", shop: "theirs" },
    "[240, 'late', 'ours']",
  ],
])("run_approved claims an edit that %s, and runs it once", async ([, edit, output]) => {
  const { answer, lines } = await play(resuming("run.run_approved([refund_order])"), {}, "patient");
  await answer(true, edit);
  expect(await lines()).toEqual([output, "claimed"]);
});

test.for([
  ['orderId, amount, /, why="late", shop="ours"', undefined, "[240, 'late', 'ours']"],
  [
    'orderId, amount, why="late", shop="ours", /',
    { orderId: "A-1", amount: 5 },
    "[5, 'late', 'ours']",
  ],
  ['orderId, amount, *more, why="late", shop="ours"', undefined, "[240, 'late', 'ours']"],
])("run_approved calls a function with the parameters (%s)", async ([parameters, edit, output]) => {
  const script = resuming("run.run_approved([refund_order])", parameters);
  const { answer, lines } = await play(script, {}, "patient");
  await answer(true, edit);
  expect(await lines()).toEqual([output, "claimed"]);
});

test("a key for programs opens a run with no token, and is refused beside one", async () => {
  const body = { principalId: "owner", agent: "assistant" };
  const created = await gateway.request("POST", "/v1/admin/tenants/jobs/keys", {
    token: gateway.adminToken,
    body,
  });
  const script = `
with attach("assistant", thread_id="night") as run: print(run.id[:4])
show(opened)`;
  const { lines } = await play(script, { COUNTERSIGN_BACKEND_KEY: created.body.key });
  expect(await lines()).toEqual(["run_", expect.stringContaining("pass no token with it")]);
});
