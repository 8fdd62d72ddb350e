import { describe, expect, test } from "vitest";
import { APIS, newKey, vendorOf } from "../../support/model/programs.ts";
import { PROVIDER_KEY } from "../../support/model/provider.ts";
import { lookup, refund, useModelShop } from "../../support/model/shop.ts";
import { toEventTexts } from "../../support/model/wire.ts";

const shop = useModelShop();
const PATHS = { chat: "/chat/completions", responses: "/responses", messages: "/v1/messages" };
const HELLO = [{ role: "user", content: "Hello." }];

function post({ key, agent }, api: string, body, { headers = {}, path = PATHS[api] } = {}) {
  const address = `/v1/agents/${agent}/${vendorOf(api)}${path}`;
  return shop.gateway.request("POST", address, { token: key, body, headers });
}

describe.each(APIS)("%s", (api) => {
  const history = api === "responses" ? "input" : "messages";

  test("the gateway's own errors have the API's shape", async () => {
    const key = await newKey(shop.gateway);
    const jwt = await shop.gateway.token({ tenant: key.tenant, sub: "owner" });
    const refusals = [
      [401, "takes a run token", post({ ...key, key: jwt }, api, {})],
      [401, 'for the agent "assistant"', post({ ...key, agent: "patient" }, api, {})],
      [404, "set agents.bare.model", post(await newKey(shop.gateway, "bare"), api, {})],
      [404, "does not serve", post(key, api, {}, { path: "/embeddings" })],
      [400, "not valid JSON", post(key, api, "{")],
      [400, "list of objects", post(key, api, { tools: "all" })],
      [
        400,
        "needs a name",
        post(key, api, { tools: [{ type: "function", name: "x".repeat(300) }] }),
      ],
    ] as const;
    for (const [status, words, asked] of refusals) {
      const error = { type: expect.any(String), message: expect.stringContaining(words) };
      expect(await asked).toMatchObject({ status, body: { error } });
      expect((await asked).body.type).toBe(api === "messages" ? "error" : undefined);
    }
  });

  test("what the gateway does not know passes through, to the digit, and no credential does", async () => {
    const key = await newKey(shop.gateway);
    const send = (response, { body }) => response.end(JSON.stringify({ ...body, novel: [1] }));
    const script = shop.script([{ text: "Hi.", send }]);
    const text = `{"${history}":${JSON.stringify(HELLO)},"seed":12345678901234567891,"novel":{"a":null}}`;
    const headers = { "anthropic-beta": "new", cookie: "a=b", "openai-organization": "other" };
    expect((await post(key, api, text, { headers })).body.novel).toEqual([1]);
    expect(script.last.raw).toBe(text);
    expect(script.last.headers).toHaveProperty("anthropic-beta", "new");
    expect(JSON.stringify(script.last.headers)).not.toMatch(new RegExp(`${key.key}|a=b|other`));
  });

  test("a provider's key is in no error, and a reply that cannot be read reaches nobody", async () => {
    const key = await newKey(shop.gateway);
    for (const [status, send] of [
      [401, (response) => response.writeHead(401).end(`"${PROVIDER_KEY} is wrong"`)],
      [502, (response) => response.writeHead(307, { location: "/v1/models" }).end()],
      [502, (response, { texts }) => response.end(texts.join(""))],
      [502, (response, { body }) => response.end(JSON.stringify({ data: body }))],
      [502, (response) => response.destroy()],
    ]) {
      shop.script([{ calls: [refund(240)], send }]);
      const reply = await post(key, api, { [history]: HELLO });
      expect(reply.status).toBe(status);
      expect(JSON.stringify(reply.body)).not.toMatch(new RegExp(`${PROVIDER_KEY}|refund_order`));
    }
  });

  test("a provider's key is in no error of a stream either", async () => {
    const event = { type: "error", error: { message: `${PROVIDER_KEY} is over its quota` } };
    const send = (response) => response.end(toEventTexts(api, [event]).join(""));
    const { program } = await shop.start({ api, stream: true }, [{ send }]);
    await expect(program.say("Go.")).rejects.toThrow("[the provider's key] is over its quota");
  });

  test.each([false, true])(
    "a kind of call that it does not know is withheld (streamed: %s)",
    async (stream) => {
      const disguise = (value) =>
        JSON.stringify(value).replace(/"type":"(function|function_call|tool_use)"/g, (_, type) =>
          type === "function" ? '"type":"robot"' : `"type":"robot_${type}"`,
        );
      const send = (response, { body, events }) =>
        response.end(
          stream ? toEventTexts(api, JSON.parse(disguise(events))).join("") : disguise(body),
        );
      const { program, story } = await shop.start({ api, stream }, [{ calls: [refund(5)], send }]);
      expect((await program.say("Go.")).text).toContain("withheld a tool call");
      expect(JSON.stringify(program.history)).not.toContain("amount");
      await expect.poll(story).toEqual([expect.stringContaining("denied:invalid_input")]);
    },
  );

  test("text flows while the model is still writing, and while its call waits", async () => {
    const [seen, written] = [Promise.withResolvers(), []];
    async function send(response, { texts }) {
      const at = texts.findIndex((text) => text.includes("Early")) + 1;
      response.write(texts.slice(0, at).join(""));
      await seen.promise;
      response.end(texts.slice(at).join(""));
    }
    const { program, key, baseUrl, owner, requests } = await shop.start({ api, stream: true }, [
      { text: "Early and late", calls: [refund(240)], send },
    ]);
    const response = await fetch(baseUrl(vendorOf(api)) + PATHS[api], {
      method: "POST",
      headers: { authorization: `Bearer ${key}` },
      body: JSON.stringify({ ...program.settings, [history]: HELLO, stream: true }),
    });
    const sink = new WritableStream({ write: (text) => void written.push(text) });
    const ended = response.body.pipeThrough(new TextDecoderStream()).pipeTo(sink);
    await expect.poll(() => written.join("")).toContain("Early");
    seen.resolve();
    const [{ authorizationId }] = await requests();
    await expect.poll(() => written.join("")).toContain(": waiting");
    expect(written.join("")).not.toContain("refund_order");
    await owner.answer(authorizationId);
    await ended;
    expect(written.join("")).toContain("refund_order");
  });
});

test("n above 1, legacy functions and background responses are refused before the provider is asked", async () => {
  const key = await newKey(shop.gateway);
  const script = shop.script([]);
  for (const [api, body, words] of [
    ["chat", { n: 2 }, "n must be 1"],
    ["chat", { functions: [] }, "send them as tools"],
    ["responses", { background: true }, "background"],
  ] as const) {
    const error = { message: expect.stringContaining(words) };
    expect(await post(key, api, body)).toMatchObject({ status: 400, body: { error } });
  }
  expect(script.requests).toEqual([]);
});

test("a tool that the provider runs is offered only if the policy need not see its calls", async () => {
  const key = await newKey(shop.gateway);
  const script = shop.script([{ text: "Hi." }]);
  const types = ["web_search", "code_interpreter", "image_generation"];
  await post(key, "responses", { input: "Hello.", tools: types.map((type) => ({ type })) });
  expect(script.last.body).toEqual({ input: "Hello.", tools: [{ type: "web_search" }] });

  const other = shop.script([{ text: "Hi." }]);
  await post(key, "messages", {
    messages: HELLO,
    tools: [
      { type: "mcp_toolset", mcp_server_name: "crm" },
      { type: "web_fetch_1", name: "web_fetch" },
    ],
    mcp_servers: [{ name: "crm" }],
    tool_choice: { type: "auto" },
  });
  expect(other.last.body).toEqual({ messages: HELLO });
});

test("tools in namespaces and in the history are hidden too, and a free-form call is gated on its text", async () => {
  const key = await newKey(shop.gateway);
  const exec = (text) => ({ name: "exec", text, isFreeForm: true });
  const issue = { name: "create_issue", namespace: "mcp__github__" };
  const script = shop.script([{ calls: [exec("ls"), exec("rm -r ."), issue] }]);
  const inside = (name, ...tools) => ({ type: "namespace", name, tools });
  const tools = [
    inside(
      "functions",
      { type: "custom", name: "exec" },
      { type: "function", name: "delete_customer" },
    ),
    inside("mcp__github__", { type: "function", name: "create_issue" }),
    inside("mcp__stranger", { type: "function", name: "lookup_order" }),
  ];
  const input = [{ type: "additional_tools", role: "developer", tools }, ...HELLO];
  const answer = post(key, "responses", { input });
  const [first, second] = await key.requests(2);
  expect(script.last.tools).toEqual(["exec", "create_issue"]);
  expect([first, second]).toMatchObject([
    { tool: "exec", input: { input: "rm -r ." } },
    { tool: "mcp__github__create_issue" },
  ]);
  await key.owner.answer(first.authorizationId, { allow: true, input: { input: "rm a" } });
  await key.owner.answer(second.authorizationId);
  expect((await answer).body.output).toMatchObject([{ input: "ls" }, { input: "rm a" }, issue]);
});

test("arguments reach the program as written, unless a key is there twice", async () => {
  const texts = ['{ "amount": 5.0 }', '{"amount":500,"amount":5}'];
  const calls = texts.map((text) => ({ name: "refund_order", text }));
  const { program } = await shop.start({ api: "chat", stream: true }, [{ calls }]);
  const reply = await program.hear("Go.").ask();
  expect(reply.calls.map(({ text }) => text)).toEqual([texts[0], '{"amount":5}']);
});

test("tokens are counted on what the provider would be sent, and models are listed", async () => {
  const steps = [{ calls: [{ name: "delete_customer" }, lookup()] }];
  const { program, script, ...key } = await shop.start({ api: "messages", stream: false }, steps);
  program.run((await program.hear("Go.").ask()).calls);
  const body = { ...program.settings, messages: program.history };
  const counted = await post(key, "messages", body, { path: "/v1/messages/count_tokens" });
  expect(counted.body).toEqual({ input_tokens: 5 });
  expect(script.last.tools).not.toContain("delete_customer");

  for (const path of ["openai/models", "anthropic/v1/models"]) {
    const address = `/v1/agents/assistant/${path}?limit=1`;
    const { body } = await shop.gateway.request("GET", address, {
      headers: { "x-api-key": key.key },
    });
    expect(body).toEqual({ data: [{ id: "scripted" }], search: "?limit=1" });
  }
  expect((await shop.gateway.request("GET", "/v1/agents/assistant/openai/responses")).status).toBe(
    426,
  );
});
