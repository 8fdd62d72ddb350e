// The server that the MCP conformance suite's scenarios describe, in each revision.
import { setTimeout as sleep } from "node:timers/promises";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { InMemoryEventStore } from "@modelcontextprotocol/sdk/examples/shared/inMemoryEventStore.js";
import { createMcpHandler, ProtocolError, Server } from "@modelcontextprotocol/server";
import * as z from "zod";
import { serve, startSessionServer } from "../../test/support/mcp.ts";

const text = (text) => ({ type: "text", text });
const said = (words) => ({ content: [text(words)] });
const IMAGE = { type: "image", data: btoa("image"), mimeType: "image/png" };
const embedded = (uri) => ({
  type: "resource",
  resource: { uri, mimeType: "text/plain", text: "Embedded." },
});
const form = (properties) => ({
  method: "elicitation/create",
  params: { message: "Please fill this in.", requestedSchema: { type: "object", properties } },
});
const STRING = { type: "string" };
const NAME = form({ name: STRING });
const SAMPLE = {
  method: "sampling/createMessage",
  params: { messages: [{ role: "user", content: text("Hello.") }], maxTokens: 100 },
};
const ROOTS = { method: "roots/list", params: {} };
const titled = (...values) => values.map((it) => ({ const: it, title: it.toUpperCase() }));

const asking =
  (request) =>
  async ({ ask }) =>
    said(JSON.stringify(await ask(request)));

/** Each round is `{key: request}`. The state says which has been reached. */
const inRounds =
  (rounds, finish = said) =>
  ({ answers, state = "round 0" }) => {
    if (!/^round \d$/.test(state)) throw new ProtocolError(-32602, "the state has been changed");
    const reached = Number(state.at(-1));
    const at = reached + Number(Object.keys(rounds[reached]).every((key) => answers?.[key]));
    return rounds[at]
      ? { resultType: "input_required", inputRequests: rounds[at], requestState: `round ${at}` }
      : finish(`state-ok: ${JSON.stringify(answers)}`);
  };

const TOOLS = {
  test_simple_text: () => said("This is a simple text response for testing."),
  test_image_content: () => ({ content: [IMAGE] }),
  test_audio_content: () => ({
    content: [{ type: "audio", data: btoa("audio"), mimeType: "audio/wav" }],
  }),
  test_embedded_resource: () => ({ content: [embedded("test://embedded-resource")] }),
  test_multiple_content_types: () => ({
    content: [text("Several."), IMAGE, embedded("test://mixed")],
  }),
  test_error_handling: () => ({ ...said("This tool always fails."), isError: true }),
  json_schema_2020_12_tool: () => said("Done."),
  async test_tool_with_logging({ log }) {
    for (const step of ["started", "processing data", "completed"])
      await log(step).then(() => sleep(50));
    return said("Logged.");
  },
  async test_tool_with_progress({ notify, progressToken }) {
    for (const progress of progressToken === undefined ? [] : [0, 50, 100]) {
      await notify({
        method: "notifications/progress",
        params: { progressToken, progress, total: 100 },
      });
      await sleep(50);
    }
    return said("Done.");
  },
};

const TOOLS_2025 = {
  ...TOOLS,
  async test_reconnection({ closeStream }) {
    closeStream?.();
    return sleep(100, said("Reconnected."));
  },
  test_sampling: asking(SAMPLE),
  test_elicitation: asking(form({ username: STRING, email: STRING })),
  // The suite compares these defaults with its own.
  test_elicitation_sep1034_defaults: asking(
    form({
      name: { ...STRING, default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { ...STRING, enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  ),
  test_elicitation_sep1330_enums: asking(
    form({
      untitledSingle: { ...STRING, enum: ["option1", "option2", "option3"] },
      titledSingle: { ...STRING, oneOf: titled("value1", "value2", "value3") },
      legacyEnum: { ...STRING, enum: ["opt1", "opt2", "opt3"], enumNames: ["One", "Two", "Three"] },
      untitledMulti: {
        type: "array",
        items: { ...STRING, enum: ["option1", "option2", "option3"] },
      },
      titledMulti: { type: "array", items: { anyOf: titled("value1", "value2", "value3") } },
    }),
  ),
};

const TOOLS_2026 = {
  ...TOOLS,
  test_missing_capability: inRounds([{ sample: SAMPLE }]),
  test_streaming_elicitation: inRounds([{ user_name: NAME }]),
  test_logging_tool: TOOLS.test_tool_with_logging,
  test_input_required_result_elicitation: inRounds([{ user_name: NAME }]),
  test_input_required_result_sampling: inRounds([{ capital_question: SAMPLE }]),
  test_input_required_result_list_roots: inRounds([{ client_roots: ROOTS }]),
  test_input_required_result_request_state: inRounds([
    { confirm: form({ ok: { type: "boolean" } }) },
  ]),
  test_input_required_result_multiple_inputs: inRounds([
    { user_name: NAME, greeting: SAMPLE, client_roots: ROOTS },
  ]),
  test_input_required_result_multi_round: inRounds([
    { step1: NAME },
    { step2: form({ color: STRING }) },
  ]),
  test_input_required_result_tampered_state: inRounds([{ confirm: NAME }]),
  test_input_required_result_capabilities: (call) =>
    inRounds([call.capabilities.sampling ? { sample: SAMPLE } : { user_name: NAME }])(call),
};

const SCHEMA_2020 = {
  $schema: "https://json-schema.org/draft/2020-12/schema",
  type: "object",
  $defs: { address: { type: "object", properties: { street: STRING, city: STRING } } },
  properties: { name: STRING, address: { $ref: "#/$defs/address" } },
  additionalProperties: false,
};

const saying = (...parts) => ({ messages: parts.map((content) => ({ role: "user", content })) });

const PROMPTS = {
  test_simple_prompt: () => saying(text("This is a simple prompt for testing.")),
  test_prompt_with_arguments: ({ input }) =>
    saying(text(`arg1='${input.arg1}', arg2='${input.arg2}'`)),
  test_prompt_with_embedded_resource: ({ input }) =>
    saying(embedded(input.resourceUri), text("Read it.")),
  test_prompt_with_image: () => saying(IMAGE, text("Describe it.")),
  test_input_required_result_prompt: inRounds([{ user_context: form({ context: STRING }) }], (it) =>
    saying(text(it)),
  ),
};

const RESOURCES = {
  "test://static-text": {
    mimeType: "text/plain",
    text: "This is the content of the static text resource.",
  },
  "test://static-binary": { mimeType: "image/png", blob: IMAGE.data },
  "test://watched-resource": { mimeType: "text/plain", text: "Watched." },
};

function read({ uri }) {
  const id = /^test:\/\/template\/(\w+)\/data$/.exec(uri)?.[1];
  const content = id
    ? { mimeType: "application/json", text: JSON.stringify({ id }) }
    : RESOURCES[uri];
  if (!content) throw new ProtocolError(-32602, "Resource not found", { uri });
  return { contents: [{ uri, ...content }] };
}

const named = (things) => Object.keys(things).map((name) => ({ name, description: name }));

const handlersFor = (tools) => ({
  "tools/list": () => ({
    tools: named(tools).map((it) => ({
      ...it,
      inputSchema: it.name.startsWith("json") ? SCHEMA_2020 : { type: "object" },
    })),
  }),
  "tools/call"({ name }, call) {
    if (!tools[name]) throw new ProtocolError(-32602, `there is no tool ${name}`);
    return tools[name](call);
  },
  "prompts/list": () => ({ prompts: named(PROMPTS) }),
  "prompts/get": ({ name, arguments: input }, call) => PROMPTS[name]({ ...call, input }),
  "resources/list": () => ({ resources: named(RESOURCES).map((it) => ({ ...it, uri: it.name })) }),
  "resources/templates/list": () => ({
    resourceTemplates: [{ name: "template", uriTemplate: "test://template/{id}/data" }],
  }),
  "resources/read": read,
  "completion/complete": () => ({ completion: { values: ["paris"] } }),
});

function refuseRebinding({ headers }, response) {
  const isForeign = !/^(127\.0\.0\.1|localhost)(:|$)/.test(headers.host);
  if (isForeign) response.writeHead(403).end();
  return isForeign;
}

export function startFixture2025() {
  const handlers = {
    ...handlersFor(TOOLS_2025),
    "resources/subscribe": () => ({}),
    "resources/unsubscribe": () => ({}),
  };
  const handle = ({ method, params }, extra) =>
    handlers[method](params, {
      progressToken: params?._meta?.progressToken,
      notify: extra.sendNotification,
      log: (data) =>
        extra.sendNotification({
          method: "notifications/message",
          params: { level: "info", data },
        }),
      ask: (request) => extra.sendRequest(request, z.looseObject({})),
      closeStream: extra.closeSSEStream,
    });
  const options = { eventStore: new InMemoryEventStore(), retryInterval: 100 };
  return startSessionServer(handle, { options, before: refuseRebinding });
}

export function startFixture2026() {
  function factory() {
    const capabilities = { tools: {}, logging: {}, prompts: {}, completions: {}, resources: {} };
    const server = new Server({ name: "fixture", version: "1" }, { capabilities });
    for (const [method, handle] of Object.entries(handlersFor(TOOLS_2026))) {
      server.setRequestHandler(method, ({ params }, { mcpReq }) =>
        handle(params, {
          progressToken: mcpReq._meta?.progressToken,
          notify: mcpReq.notify,
          log: (data) => mcpReq.log("info", data),
          answers: mcpReq.inputResponses,
          state: mcpReq.requestState(),
          capabilities: mcpReq.envelope["io.modelcontextprotocol/clientCapabilities"],
        }),
      );
    }
    return server;
  }
  const handler = toNodeHandler(createMcpHandler(factory, { legacy: "reject" }));
  return serve(
    (request, response) => refuseRebinding(request, response) || handler(request, response),
  );
}
