// Programs that know nothing of the gateway: a tool loop on each vendor's own client.
import { randomUUID } from "node:crypto";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { expect } from "vitest";
import { colleague } from "../approvals.ts";
import type { Gateway } from "../gateway.ts";

const SCHEMA = { type: "object", properties: {} } as const;

/** `ask` sends the history, adds the reply to it, and returns that reply in one form for all. */
const CLIENTS = {
  chat(options) {
    const { completions } = new OpenAI(options).chat;
    return {
      toolOf: (name) => ({ type: "function", function: { name, parameters: SCHEMA } }),
      resultsOf: (results) =>
        results.map(({ id, output }) => ({ role: "tool", tool_call_id: id, content: output })),
      json: { response_format: { type: "json_object" } },
      forcing: (name) => ({ tool_choice: { type: "function", function: { name } } }),
      async ask(messages, request, stream, how) {
        const body = { ...request, messages };
        const reply = await (stream
          ? completions.stream(body, how).finalChatCompletion()
          : completions.create(body, how));
        const [{ message, finish_reason: end }] = reply.choices;
        const calls = (message.tool_calls ?? []).map(({ id, function: it }) => ({
          ...{ id, name: it.name },
          text: it.arguments,
        }));
        const tokens = reply.usage.completion_tokens;
        return { reply, items: [message], text: message.content ?? "", calls, tokens, end };
      },
    };
  },

  responses(options) {
    const { responses } = new OpenAI(options);
    return {
      toolOf: (name) => ({ type: "function", name, parameters: SCHEMA }),
      resultsOf: (results) =>
        results.map(({ id, output }) => ({ type: "function_call_output", call_id: id, output })),
      json: { text: { format: { type: "json_object" } } },
      forcing: (name) => ({ tool_choice: { type: "function", name } }),
      async ask(input, request, stream, how) {
        const body = { ...request, input };
        const reply = await (stream
          ? responses.stream(body, how).finalResponse()
          : responses.create(body, how));
        const calls = reply.output
          .filter(({ type }) => type.endsWith("_call"))
          .map((it) => ({ id: it.call_id, name: it.name, text: it.arguments ?? it.input }));
        const text = reply.output
          .flatMap(({ content = [] }) => content.map((it) => it.text))
          .join("");
        return { reply, items: reply.output, text, calls, tokens: reply.usage.output_tokens };
      },
    };
  },

  messages(options) {
    const { messages: client } = new Anthropic(options);
    return {
      toolOf: (name) => ({ name, input_schema: SCHEMA }),
      resultsOf: (results) => [
        {
          role: "user",
          content: results.map(({ id, output }) => ({
            type: "tool_result",
            tool_use_id: id,
            content: output,
          })),
        },
      ],
      json: { output_config: { format: { type: "json_schema", schema: SCHEMA } } },
      forcing: (name) => ({ tool_choice: { type: "tool", name } }),
      async ask(messages, request, stream, how) {
        const body = { max_tokens: 1000, ...request, messages };
        const reply = await (stream
          ? client.stream(body, how).finalMessage()
          : client.create(body, how));
        const { content, usage, stop_reason: end } = reply;
        const calls = content
          .filter(({ type }) => type === "tool_use")
          .map(({ id, name, input }) => ({ id, name, text: JSON.stringify(input) }));
        const text = content.map((block) => block.text ?? "").join("");
        const items = [{ role: "assistant", content }];
        return { reply, items, text, calls, tokens: usage.output_tokens, end };
      },
    };
  },
};

export const APIS = Object.keys(CLIENTS) as (keyof typeof CLIENTS)[];

export const WAYS = APIS.flatMap((api) => [
  { api, stream: false },
  { api, stream: true },
]);

export const vendorOf = (api: string) => (api === "messages" ? "anthropic" : "openai");

const STEPS = { obligation: "requested", allowed_write: "allowed" };

/** A key for programs in a tenant of its own, and the people of that tenant. */
export async function newKey(gateway: Gateway, agent = "assistant") {
  const tenant = `tenant-${randomUUID()}`;
  await gateway.setMember(tenant, "owner", ["support"]);
  const created = await gateway.request("POST", `/v1/admin/tenants/${tenant}/keys`, {
    token: gateway.adminToken,
    body: { principalId: "owner", agent },
  });
  const owner = await colleague(gateway, tenant, "owner", []);
  return {
    ...{ tenant, owner, agent },
    key: created.body.key as string,
    keyId: created.body.id as string,
    baseUrl: (vendor: string) => `${gateway.url}/v1/agents/${agent}/${vendor}`,

    /** Waits until somebody's inbox has this many requests. */
    async requests(count = 1, person = owner) {
      await expect
        .poll(async () => (await person.inbox()).approvals, { timeout: 50_000 })
        .toHaveLength(count);
      return (await person.inbox()).approvals;
    },

    /** The audit log's events about calls, as `tool kind` or `tool kind:code`. */
    async story() {
      const events = await gateway.audit(tenant);
      return events
        .filter(({ callId, kind }) => callId && kind !== "policy_changed")
        .map(
          ({ resource, kind, code }) =>
            `${resource.id} ${STEPS[kind] ?? `${kind}${code ? `:${code}` : ""}`}`,
        );
    },
  };
}

export function newProgram(
  { key, baseUrl }: { key: string; baseUrl(vendor: string): string },
  { api, stream },
  { model },
  {
    tools = ["lookup_order", "refund_order", "delete_customer"],
    headers = {},
    maxRetries = 0,
  } = {},
) {
  const connection = { apiKey: key, baseURL: baseUrl(vendorOf(api)), maxRetries };
  const client = CLIENTS[api]({ ...connection, defaultHeaders: headers });
  const program = {
    client,
    history: [],
    /** Each call that it has run, as `[name, input]`. */
    ran: [],
    settings: { model, tools: tools.map(client.toolOf) },
    outputOf: (_name: string, _input): string => JSON.stringify({ ok: true }),

    /** One request. */
    async ask(more = {}, how = {}) {
      const reply = await client.ask(
        program.history,
        { ...program.settings, ...more },
        stream,
        how,
      );
      program.history.push(...reply.items);
      return reply;
    },

    run(calls) {
      const results = calls.map(({ id, name, text }) => {
        program.ran.push([name, JSON.parse(text)]);
        return { id, output: program.outputOf(name, JSON.parse(text)) };
      });
      program.history.push(...client.resultsOf(results));
    },

    hear(content: unknown) {
      program.history.push({ role: "user", content });
      return program;
    },

    /** Runs every call that it is given, until a reply has none. */
    async say(text: string) {
      program.hear(text);
      for (;;) {
        const reply = await program.ask();
        if (reply.calls.length === 0) return reply;
        program.run(reply.calls);
      }
    },
  };
  return program;
}
