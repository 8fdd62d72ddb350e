import { EventSchemas, RunAgentInputSchema } from "@ag-ui/core/schemas";
import { describe, expect, test } from "vitest";
import { agUiAdapter } from "../../src/core/adapters/ag-ui.ts";

const DENIAL = { authorized: false, reason: "a person denied this call" };
const asked = { role: "user", runId: "run_2", iteration: 1, text: "again" };
const recorded = (rest: object) => ({
  ...{ role: "tool", runId: "run_1", iteration: 1 },
  ...{ tool: "refund", toolCallId: "call_0", input: { amount: 1 }, ...rest },
});
const transcript = [
  { role: "user", runId: "run_1", iteration: 1, text: "refund" },
  recorded({ output: DENIAL, isError: true }),
  recorded({ iteration: 2, output: "paid" }),
  recorded({ iteration: 2, toolCallId: "still_open" }),
  asked,
];
const prompt = { threadId: "thread", message: "again", messages: transcript };

const calling = (id: string, ...callIds: string[]) => ({
  id,
  role: "assistant",
  toolCalls: callIds.map((id) => ({
    id,
    type: "function",
    function: { name: "refund", arguments: '{"amount":1}' },
  })),
});
const told = (toolCallId: string, content: unknown, id: unknown = expect.any(String)) => ({
  id,
  role: "tool",
  toolCallId,
  content,
});

function requestBody(clientBody?: object) {
  const body = agUiAdapter.requestBody({ ...prompt, clientBody });
  RunAgentInputSchema.parse(body);
  return body;
}

describe("the request", () => {
  test("has a message for each step, and a result for each call", () => {
    const denial = JSON.stringify(DENIAL);
    expect(requestBody()).toEqual({
      ...{ threadId: "thread", runId: "run_2", state: {}, tools: [], context: [] },
      forwardedProps: {},
      messages: [
        { id: "run_1-user", role: "user", content: "refund" },
        calling("run_1-1", "call_0"),
        { ...told("call_0", denial), error: denial },
        calling("run_1-2", "call_0"),
        told("call_0", "paid"),
        { id: "run_2-user", role: "user", content: "again" },
      ],
    });
  });

  test("forwards what a client sent, less its thread id and its answers to interrupts", () => {
    const sent = {
      runId: "theirs",
      state: { cart: [1] },
      tools: [{ name: "pick", description: "", parameters: {} }],
      context: [{ description: "page", value: "orders" }],
      messages: [{ id: "m", role: "user", content: [{ type: "text", text: "again" }] }],
    };
    const body = requestBody({
      ...sent,
      threadId: "another's",
      resume: [{ interruptId: "i", status: "resolved", payload: { approved: true } }],
      forwardedProps: { locale: "de", command: { resume: true } },
    });
    const forwardedProps = { locale: "de", command: {} };
    expect(body).toEqual({ ...sent, threadId: "thread", forwardedProps });
  });

  test("gives a client's open calls their recorded outcomes, or else a denial", () => {
    const [first, second] = [calling("a", "call_0"), calling("b", "call_0", "invented")];
    const theirs = told("call_0", "as the client has it", "c");
    expect(requestBody({ messages: [first, second, theirs] }).messages).toMatchObject([
      first,
      told("call_0", JSON.stringify(DENIAL)),
      second,
      told("invented", expect.stringContaining('"authorized":false')),
      theirs,
    ]);
  });

  test("uses the transcript for a client whose history is the AI SDK's", () => {
    expect(requestBody({ messages: [{ id: "m", role: "user", parts: [] }] })).toEqual(
      requestBody(),
    );
  });
});

/** Every event must be one that the protocol's own schemas accept. */
function read(...events: object[]) {
  const reader = agUiAdapter.replyReader(false, prompt);
  return events.flatMap((event) => reader.read(JSON.stringify(EventSchemas.parse(event))));
}

const start = (toolCallId: string) => ({
  type: "TOOL_CALL_START",
  toolCallId,
  toolCallName: "refund",
});
const args = (toolCallId: string, delta: string) => ({ type: "TOOL_CALL_ARGS", toolCallId, delta });
const end = (toolCallId: string) => ({ type: "TOOL_CALL_END", toolCallId });
const result = (toolCallId: string, content: unknown) => ({
  type: "TOOL_CALL_RESULT",
  messageId: "m",
  toolCallId,
  content,
});
const snapshot = (...messages: object[]) => ({ type: "MESSAGES_SNAPSHOT", messages });
const finished = (outcome?: object) => ({
  type: "RUN_FINISHED",
  threadId: "t",
  runId: "r",
  outcome,
});
const call = (toolCallId: string, input: unknown) => ({ type: "tool_call", toolCallId, input });

describe("the reply", () => {
  test("has only the assistant's own text", () => {
    const chunk = (fields: object) => ({ type: "TEXT_MESSAGE_CHUNK", ...fields });
    const events = read(
      { type: "TEXT_MESSAGE_START", messageId: "1" },
      { type: "TEXT_MESSAGE_CONTENT", messageId: "1", delta: "a" },
      chunk({ messageId: "2", role: "system", delta: "x" }),
      chunk({ delta: "x" }),
      chunk({ messageId: "3", delta: "b" }),
      chunk({ messageId: "4", subagentRunId: "s", delta: "x" }),
      { type: "CUSTOM", name: "tool_authorization", value: 1 },
      chunk({ delta: "c" }),
    );
    expect(events.map(({ text }) => text)).toEqual(["a", "b", "c"]);
  });

  test("joins interleaved arguments, and shows a repeated call once", () => {
    const events = read(
      ...[start("a"), start("b"), args("a", '{"n"'), args("b", "{oops"), args("a", ":1}")],
      ...[end("b"), end("a"), start("a"), args("a", '{"n":1}'), end("a"), start("c"), end("c")],
    );
    expect(events).toMatchObject([call("b", "{oops"), call("a", { n: 1 }), call("c", {})]);
  });

  test("ends a chunked call at its result or with the run", () => {
    const chunk = (fields: object) => ({ type: "TOOL_CALL_CHUNK", ...fields });
    const events = read(
      chunk({ toolCallId: "a", toolCallName: "refund", delta: "[1" }),
      chunk({ toolCallId: "b", toolCallName: "refund", delta: "[2", subagentRunId: "s" }),
      chunk({ delta: "]" }),
      chunk({ delta: "]", subagentRunId: "s" }),
      result("a", "ok"),
      finished(),
    );
    expect(events).toMatchObject([
      call("a", [1]),
      { output: "ok" },
      call("b", [2]),
      { type: "done" },
    ]);
  });

  test("ends a step only once its calls have their results", () => {
    const stepFinished = { type: "STEP_FINISHED", stepName: "model" };
    const events = read(start("a"), end("a"), stepFinished, result("a", "ok"));
    expect(events.map(({ type }) => type)).toEqual(["tool_call", "tool_result", "step_end"]);
  });

  test.for([
    [JSON.stringify(DENIAL), true],
    [[{ type: "text", text: JSON.stringify(DENIAL) }], true],
    ['{"error":"no such tool"}', true],
    ["Error: fax is not a valid tool, try one of [refund].", true],
    ["Tool 'fax' not found.", true],
    ["1 validation error\n\nFix the errors and try again.", true],
    ['{"error":null}', false],
    ['{"paid":5,"error":"the receipt was not sent"}', false],
    ["Errors found: none", false],
    ["", false],
  ])("reads the result %j as an error: %s", ([content, isError]) => {
    expect(read(result("a", content))[0]).toMatchObject({ isError });
  });

  test("keeps a result as text rather than round a number in it", () => {
    const content = '{"id":12345678901234567890}';
    expect(read(result("a", content))[0].output).toBe(content);
  });

  test("takes from a snapshot only what this run added and no event has shown", () => {
    const history = requestBody().messages;
    const step = (id: string) => [calling(id, "call_0"), told("call_0", id, `${id}-result`)];
    const whole = snapshot(...history, ...step("one"), ...step("two"), {
      id: "text",
      role: "assistant",
      content: "Done.",
    });
    const events = read(
      snapshot(...history.slice(0, -1)),
      ...[start("call_0"), end("call_0"), result("call_0", "one"), whole, whole, finished()],
    );
    expect(events.filter(({ type }) => type !== "step_end")).toMatchObject([
      ...[call("call_0", {}), { output: "one" }, call("call_0", { amount: 1 }), { output: "two" }],
      { type: "done", text: "Done." },
    ]);
  });

  test("shows a result once if its snapshot comes before its event", () => {
    const early = snapshot(...requestBody().messages, calling("y", "a"), told("a", "paid", "z"));
    const events = read(start("a"), end("a"), early, result("a", "paid"));
    expect(events.map(({ type }) => type)).toEqual(["tool_call", "tool_result", "step_end"]);
  });

  test("finds this turn in a snapshot whose backend renamed the messages", () => {
    const turn = (content: string) =>
      snapshot({ id: "x", role: "user", content }, calling("y", "a"), told("a", "paid", "z"));
    expect(read(turn("again"))).toContainEqual(expect.objectContaining({ output: "paid" }));
    expect(read(turn("an earlier message"))).toEqual([]);
  });

  test.for([
    [finished({ type: "interrupt", interrupts: [{ id: "i", reason: "tool_call" }] }), "interrupt"],
    [finished({ type: "cancelled" }), "did not complete"],
    [{ type: "RUN_ERROR", message: "out of credit" }, "out of credit"],
  ])("%j ends the run with an error", ([event, cause]) => {
    expect(read(event)).toEqual([{ type: "error", message: expect.stringContaining(cause) }]);
  });

  test("is refused past its limits", () => {
    expect(() => read(...Array.from({ length: 1025 }, (_, n) => start(`${n}`)))).toThrow("1024");
    const fragments = Array(17).fill(args("a", "x".repeat(2 ** 20)));
    expect(() => read(start("a"), ...fragments)).toThrow("16 MiB");
  });
});
