import { describe, expect, test } from "vitest";
import { compileBundle, policyOf } from "../../../src/core/policy/compile.ts";
import { readConversations } from "../../../src/tooling/conversations/read.ts";
import { replayConversation } from "../../../src/tooling/conversations/replay.ts";
import { AIRLINE_TOOLS, airlineBundle } from "../../support/airline.ts";

const json = JSON.stringify;
const BUSINESS = { id: "A", cabin: "business" };
const STEPS = [
  ["get_reservation", { id: "A" }, BUSINESS],
  ["cancel_reservation", { id: "A" }, "done"],
  ["cancel_reservation", { id: "B" }, "done"],
];
const EXPECTED = ["free", "free", "asks"];

function replay(text, bundle = airlineBundle({ assistant: {} })) {
  const policy = policyOf(compileBundle(bundle), 0);
  const setting = {
    policy,
    principal: { id: "u", roles: ["support"] },
    agent: "assistant",
    nowMs: 0,
  };
  return Array.from(readConversations(text), (it) =>
    replayConversation(it, setting).map(({ outcome }) => outcome.is),
  );
}

const asked = (name, input, id = "c") => ({
  id,
  type: "function",
  function: { name, arguments: json(input) },
});
const reply = (...calls) => ({ role: "assistant", content: null, tool_calls: calls });
const result = (output, id = "c") => ({ role: "tool", tool_call_id: id, content: json(output) });

const FORMATS = {
  "Chat Completions": (name, input, output) => [reply(asked(name, input)), result(output)],
  "Chat Completions, parsed": (name, input, output) => [
    reply({ id: "c", function: { name, arguments: input } }),
    { ...result(), content: output },
  ],
  "Chat Completions, in parts": (name, input, output) => [
    { ...reply(asked(name, input)), function_call: null },
    { ...result(), content: [{ type: "text", text: json(output) }] },
  ],
  "function calls": (name, input, output) => [
    { role: "assistant", function_call: { name, arguments: json(input) } },
    { role: "function", name, content: json(output) },
  ],
  Responses: (name, input, output) => [
    { type: "reasoning", summary: [] },
    { type: "function_call", call_id: "c", name, arguments: json(input) },
    { type: "function_call_output", call_id: "c", output: json(output) },
  ],
  Messages: (name, input, output) => [
    {
      role: "assistant",
      content: [
        { type: "text", text: "On it." },
        { type: "tool_use", id: "c", name, input },
      ],
    },
    {
      role: "user",
      content: [
        { type: "tool_result", tool_use_id: "c", content: [{ type: "text", text: json(output) }] },
      ],
    },
  ],
};

const messagesOf = (steps, write = FORMATS["Chat Completions"]) => [
  { role: "user", content: "Cancel them.\u2028Please." },
  ...steps.flatMap((step) => write(...step)),
];
const lines = (values, end = "\n") => values.map((it) => json(it) + end).join("");

describe.for(Object.entries(FORMATS))("%s", ([, write]) => {
  const messages = messagesOf(STEPS, write);
  test.for([
    ["a list", json(messages), 1],
    ["an indented request", json({ model: "m", messages }, null, 2), 1],
    ["a logged request", json({ request: { messages }, response: {} }), 1],
    ["a message on each line", lines(messages), 1],
    [
      "a log with lines of its own",
      lines([{ type: "summary" }, ...messages.map((message) => ({ message }))]),
      1,
    ],
    ["a list of lists", json([messages, messages]), 2],
    ["a list of objects", json([{ messages }, { messages }], null, "\t"), 2],
    ["an object with a list of them", json({ conversations: [{ messages }, { messages }] }), 2],
    ["rows that also have their user's role", lines([{ role: "support", messages }]).repeat(2), 2],
    ["JSON Lines", lines([{ id: 1, messages }, messages]), 2],
    ["JSON Lines from Windows, joined", `\uFEFF${lines([{ messages }], "\r\n\r\n")}`.repeat(2), 2],
    ["JSON Lines with no last line break", lines([{ messages }, { messages }]).trim(), 2],
  ])("reads the same as %s", ([, text, count]) => {
    expect(replay(text)).toEqual(Array(count).fill(EXPECTED));
  });
});

test("the reply that is logged beside a request counts", () => {
  const message = reply(asked("cancel_reservation", { id: "A" }));
  const logged = { request: { messages: messagesOf(STEPS) }, response: { choices: [{ message }] } };
  expect(replay(json(logged))).toEqual([[...EXPECTED, "free"]]);
});

test.for([
  [" \n", "it is empty"],
  ["role,content\nuser,hi", "neither JSON nor JSON Lines"],
  [`${lines([{ messages: [] }])}\n{"messages": [`, "line 3 is not valid JSON"],
  [lines([{ messages: [] }, { turns: [] }]), "line 2 is not a conversation"],
  [json([{ role: "user" }, "hi"]), 'item 2 of line 1 is not a message: it has no "role"'],
  [json([{ messages: [] }, 7], null, 1), "item 2 is not a message, nor"],
  [lines([{ role: "user" }, { messages: [] }]), "some lines hold a message"],
  [json([{ role: "model", parts: [{ functionCall: {} }] }]), "neither OpenAI's nor Anthropic's"],
  [
    json([{ role: "assistant", content: [{ type: "tool-call" }] }]),
    "neither OpenAI's nor Anthropic's",
  ],
  [
    json([{ role: "assistant", toolCalls: [asked("add_note", {})] }, result("done")]),
    "has tool results, but no call",
  ],
  [
    lines([{ role: "assistant", tool_calls: json([asked("add_note", {})]) }, result("done")]),
    "has tool results, but no call",
  ],
])("%j is refused: %s", ([text, cause]) => {
  expect(() => replay(text)).toThrow(cause);
});

test("calls of one reply are decided before its results, which may come in any order", () => {
  const [get, cancel] = [
    asked("get_reservation", { id: "A" }, "1"),
    asked("cancel_reservation", { id: "A" }, "2"),
  ];
  const messages = [reply(get, cancel), result("done", "2"), result(BUSINESS, "1"), reply(cancel)];
  expect(replay(json(messages))).toEqual([["free", "asks", "free"]]);
});

test.for(Object.entries(FORMATS))(
  "%s: a result goes to the later call, if one that has none had its id",
  ([, write]) => {
    const unanswered = write("add_note", {}, "done").slice(0, -1);
    expect(replay(json([...unanswered, ...messagesOf(STEPS, write)]))).toEqual([
      ["free", ...EXPECTED],
    ]);
  },
);

test("calls of one reply that share an id get its results in order", () => {
  const gets = ["A", "B"].map((id) => asked("get_reservation", { id }));
  const results = [result(BUSINESS), result({ id: "B", cabin: "basic" })];
  const messages = [reply(...gets), ...results, ...messagesOf(STEPS.slice(1))];
  expect(replay(json(messages))).toEqual([["free", ...EXPECTED]]);
});

test("a failed call gives no fact, and one with broken arguments is refused", () => {
  const messages = messagesOf(STEPS, FORMATS.Messages);
  messages[2].content[0].is_error = true;
  messages.push(reply({ id: "c", function: { name: "add_note", arguments: '{"id":' } }));
  expect(replay(json(messages))).toEqual([["free", "asks", "asks", "denied"]]);
});

test("an MCP error gives no fact, also as JSON text", () => {
  const failed = { content: [{ type: "text", text: json(BUSINESS) }], isError: true };
  const steps = [["get_reservation", { id: "A" }, failed], STEPS[1]];
  const formats = [FORMATS["Chat Completions, parsed"], FORMATS["Chat Completions"]];
  expect(replay(json(formats.map((it) => messagesOf(steps, it))))).toEqual(
    Array(2).fill(["free", "asks"]),
  );
});

test("a refused call leaves no trace, and a held one adds to history, totals and facts", () => {
  const rule = (id, when, effect) => ({
    id,
    action: "execute",
    resourceType: "tool",
    ids: [id],
    when,
    ...effect,
  });
  const asks = { obligations: [{ kind: "requires-approval" }] };
  const notes = 'totals.gets == 1.0 && "get_reservation" in history.tools';
  const outcomesIf = (effect) => {
    const bundle = airlineBundle(
      { assistant: { tools: AIRLINE_TOOLS } },
      { totals: { gets: { tools: ["get_reservation"], sum: 1, per: "tenant", window: "1h" } } },
    );
    bundle.restrictions.push(
      rule("get_reservation", "input.id == 'A'", effect),
      rule("add_note", notes, asks),
    );
    const messages = messagesOf([STEPS[0], STEPS[1], ["add_note", {}, "done"]]);
    return replay(json([messages, messages]), bundle);
  };
  expect(outcomesIf(asks)).toEqual(Array(2).fill(["asks", "free", "asks"]));
  expect(outcomesIf({ deny: "No." })).toEqual(Array(2).fill(["denied", "asks", "free"]));
});

test("a fact is read after redaction", () => {
  const bundle = airlineBundle({ assistant: {} });
  Object.assign(bundle.restrictions[1], {
    when: undefined,
    obligations: [{ kind: "redact", fields: ["id"] }],
  });
  expect(replay(json(messagesOf(STEPS)), bundle)).toEqual([["free", "asks", "asks"]]);
});
