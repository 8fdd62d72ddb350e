import { expect, test } from "vitest";
import { answerOf, threadOf } from "../../../src/core/policy/answer-path.ts";
import { findInputProblem } from "../../../src/core/policy/input.ts";
import { agentOf, policyFrom } from "./fixtures.ts";

const agentWith = (spec: object) => agentOf(policyFrom({ agents: { a: spec } }));
const request = (body = {}, vars = {}) => ({ body, vars: { sub: "user-1", ...vars } });
const headers = { "X-Agent-Auth-Id": "auth_1", "X-Agent-Auth": "ALLOW" };

test("an agent's settings default as documented, and errors are always emitted", () => {
  expect(agentWith({ emit: ["text", "done"], stream: false }).settings).toEqual({
    authorizeTimeoutMs: 300_000,
    runTimeoutMs: 3_600_000,
    ifClosed: "wait",
    disconnectGraceMs: 0,
    dropGraceMs: 10_000,
    emit: ["done", "error"],
    notifies: false,
  });
});

test("by default the thread is body.threadId and the answer is in the headers", () => {
  const agent = agentWith({});
  expect(threadOf(agent, request({ threadId: "t" }))).toBe("t");
  expect(answerOf(agent, request())).toBeUndefined();
  expect(answerOf(agent, request({}, headers))).toEqual({ authorizationId: "auth_1", allow: true });
  expect(answerOf(agent, request({}, { ...headers, "X-Agent-Auth": "yes" }))?.allow).toBe(false);
});

test.each([
  [undefined, "missing"],
  [5, "not a string"],
  ["", "empty"],
  ["x".repeat(257), "limit of 256"],
])("an unusable threadId is refused with its cause (%#)", (threadId, cause) => {
  expect(() => threadOf(agentWith({}), request({ threadId }))).toThrow(cause);
});

test("an agent that takes over the answer path ignores the default headers", () => {
  const memoryThreadId = 'vars.sub + ":" + body.t';
  expect(answerOf(agentWith({ memoryThreadId }), request({}, headers))).toBeUndefined();
  const agent = agentWith({ memoryThreadId, authorizeId: "body.id", authorizeAllow: "body.ok" });
  expect(threadOf(agent, request({ t: "1" }))).toBe("user-1:1");
  expect(() => threadOf(agent, request())).toThrow("memoryThreadId could not be evaluated");
  expect(answerOf(agent, request({ id: "x", ok: false }, headers))).toEqual({
    authorizationId: "x",
    allow: false,
  });
  expect(() => answerOf(agent, request({ id: "x", ok: "yes" }))).toThrow("authorizeAllow");
});

test.each([
  [{ properties: { n: { type: "number" } } }, { n: 1, constructor: 1 }, undefined],
  [
    { properties: { n: { type: "number" } } },
    { n: "secret" },
    'input.n is of type "string", not "number"',
  ],
  [{ items: { maximum: 5 } }, [1, 4242], "input.1 is greater than 5"],
  [{ required: ["constructor"] }, {}, 'input does not have required property "constructor"'],
  [
    { additionalProperties: false },
    JSON.parse('{"__proto__": 1}'),
    "input.__proto__ is not allowed",
  ],
  [
    { uniqueItems: true },
    [
      { a: 1, b: 2 },
      { b: 2, a: 1 },
    ],
    "input does not satisfy uniqueItems",
  ],
  [{ format: "url" }, `http://${"a".repeat(60)} `, expect.stringContaining("format")],
])("inputSchema %j is enforced without quoting the input", (inputSchema, input, problem) => {
  const [tool] = agentWith({ tools: [{ name: "t", effect: "read", inputSchema }] }).tools.values();
  expect(findInputProblem(tool, input)).toEqual(problem);
});
