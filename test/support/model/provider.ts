// A stand-in for a model's provider. It replies from a script, and is stricter than the real ones: it
// refuses a history that is not append-only, a changed list of tools, and a call without a result.
import { randomUUID } from "node:crypto";
import { createServer, type ServerResponse } from "node:http";
import { text as readText } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";
import { close, listen, loopbackUrl } from "../../../src/cli/dev/loopback.ts";
import { type ApiName, RENDERERS, type ScriptedReply, toEventTexts } from "./wire.ts";

export const PROVIDER_KEY = "provider-key-0123456789abcdef";

/** `send` replaces the normal answer. It gets what that would have been. */
export type Step = ScriptedReply & {
  send?(response: ServerResponse, normal: { body; events; texts: string[] }): unknown;
};

const PATHS: Record<string, ApiName> = {
  "/v1/chat/completions": "chat",
  "/v1/responses": "responses",
  "/v1/messages": "messages",
};

const partsOf = (content) =>
  typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);

const outputOf = (content) =>
  partsOf(content)
    .map((part) => part.text ?? `[${part.type}]`)
    .join("\n");

function parsed(text) {
  try {
    return typeof text === "string" ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}

/** A history in one form for all three APIs, less cache markers and other things that a model does not see. */
export function entriesOf(items) {
  return items.flatMap((item) => {
    const { type = "", role, call_id: id } = item;
    if (role === "system" || role === "developer") return [];
    if (role === "tool") return { result: item.tool_call_id, output: outputOf(item.content) };
    if (type.endsWith("_output")) return { result: id, output: outputOf(item.output) };
    if (type.endsWith("_call")) {
      return { call: id, name: item.name, input: item.input ?? parsed(item.arguments) };
    }
    if (type === "reasoning") return { signature: item.encrypted_content };
    if (!role) return { other: item };
    const parts = partsOf(item.content).flatMap((part) => {
      if (part.type === "thinking") return { signature: part.signature };
      if (part.type === "tool_result") {
        return { result: part.tool_use_id, output: outputOf(part.content) };
      }
      if (part.type === "tool_use") {
        const input = typeof part.input === "string" ? {} : part.input;
        return { call: part.id, name: part.name, input };
      }
      return part.text === "" ? [] : { [role]: part.text ?? `[${part.type}]` };
    });
    const calls = (item.tool_calls ?? []).map(({ id, function: it }) => ({
      call: id,
      name: it?.name,
      input: parsed(it?.arguments),
    }));
    return [...parts, ...calls];
  });
}

function findUnanswered(entries): string | undefined {
  const open = [];
  for (const entry of entries) {
    if ("call" in entry) open.push(entry.call);
    else if ("result" in entry) {
      if (!open.includes(entry.result)) return `the result of ${entry.result} has no call`;
      open.splice(open.indexOf(entry.result), 1);
    } else if ("user" in entry && open.length > 0) break;
  }
  return open.length > 0 ? `the call ${open[0]} has no result` : undefined;
}

function toolNamesOf({ tools = [], input }) {
  const added = Array.isArray(input) ? input.flatMap((item) => item.tools ?? []) : [];
  return [...tools, ...added].flatMap((tool) =>
    tool.tools ? toolNamesOf(tool) : (tool.function?.name ?? tool.name ?? tool.type),
  );
}

const startsWith = (all, start) => isDeepStrictEqual(all.slice(0, start.length), start);

/** One conversation. A request that repeats an earlier one gets that one's step again. */
function newScript(steps: Step[], { mayTrim = false, sideReply = undefined } = {}) {
  const turns = [];
  const script = {
    model: `scripted-${randomUUID()}`,
    /** What it was sent, with each history as `entries`. */
    requests: [],
    /** Why it refused what it did. */
    refusals: [] as string[],
    steps,
    sideReply,

    get last() {
      return script.requests.at(-1);
    },

    /** The results in the last history, parsed. */
    results: () =>
      script.last.entries.filter((it) => "result" in it).map((it) => parsed(it.output)),

    next(request): { step: Step; remember(entries): void } | string {
      const { entries, tools } = request;
      script.requests.push(request);
      const repeated = turns.findIndex((turn) => isDeepStrictEqual(turn.entries, entries));
      const last = turns.at(-1);
      if (repeated === -1 && last && !mayTrim) {
        if (!last.replies.some((reply) => startsWith(entries, [...last.entries, ...reply]))) {
          return `the history is not append-only: ${JSON.stringify({ was: last, now: entries })}`;
        }
        if (!isDeepStrictEqual(tools, last.tools)) return "the tools have changed";
      }
      const fault = findUnanswered(entries);
      if (fault) return fault;
      const at = repeated === -1 ? turns.push({ entries, tools, replies: [] }) - 1 : repeated;
      if (!steps[at]) return `the script has no step ${at}`;
      return { step: steps[at], remember: (reply) => turns[at].replies.push(reply) };
    },
  };
  return script;
}

export type Script = ReturnType<typeof newScript>;
export type ModelProvider = Awaited<ReturnType<typeof startProvider>>;

function sendJson(response: ServerResponse, status: number, body: object) {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

export async function startProvider() {
  const scripts = new Map<string, Script>();
  /** Under the Responses API: the items up to each response, of each conversation, and each by its id. */
  const stored = new Map();
  let newest: Script | undefined;

  function itemsOf(body) {
    const { messages, input = [], previous_response_id: previous, conversation } = body;
    if (messages) return messages;
    if (previous && !stored.has(previous)) throw new Error(`there is no response ${previous}`);
    const added = typeof input === "string" ? [{ role: "user", content: input }] : input;
    const resolved = added.map((it) => (it.type === "item_reference" ? stored.get(it.id) : it));
    return [...(stored.get(previous ?? conversation) ?? []), ...resolved];
  }

  function keep(body, items, reply) {
    if (!reply.output) return;
    for (const item of reply.output) stored.set(item.id, item);
    stored.set(body.conversation ?? reply.id, [...items, ...reply.output]);
  }

  async function answer(request, response: ServerResponse) {
    const { headers } = request;
    const { pathname, search } = new URL(request.url, "http://provider.test");
    const key = pathname.startsWith("/v1/messages")
      ? headers["x-api-key"]
      : (headers["x-api-key"] ?? headers.authorization?.slice(7));
    if (key !== PROVIDER_KEY) return sendJson(response, 401, { error: { message: "wrong key" } });
    if (pathname === "/v1/models")
      return sendJson(response, 200, { data: [{ id: "scripted" }], search });

    const raw = await readText(request);
    const body = JSON.parse(raw);
    const script = scripts.get(body.model) ?? newest;
    const items = itemsOf(body);
    const seen = { headers, raw, body, entries: entriesOf(items), tools: toolNamesOf(body) };
    const api = PATHS[pathname];
    if (!api) {
      script.requests.push(seen);
      return sendJson(response, 200, { input_tokens: seen.entries.length });
    }
    const isAside = script.sideReply && seen.tools.length === 0;
    const next = isAside ? { step: script.sideReply, remember() {} } : script.next(seen);
    if (typeof next === "string") {
      script.refusals.push(next);
      const error = { type: "invalid_request_error", message: next };
      return sendJson(response, 400, { type: "error", error });
    }

    const rendered = RENDERERS[api](next.step, randomUUID().slice(0, 8));
    const reply = JSON.parse(JSON.stringify(rendered.body));
    next.remember(
      entriesOf(reply.output ?? [reply.choices?.[0].message ?? { ...reply, type: undefined }]),
    );
    keep(body, items, reply);
    const texts = toEventTexts(api, rendered.events);
    response.setHeader("content-type", body.stream ? "text/event-stream" : "application/json");
    if (next.step.send) await next.step.send(response, { ...rendered, texts });
    else response.end(body.stream ? texts.join("") : JSON.stringify(rendered.body));
  }

  const server = createServer((request, response) => {
    answer(request, response).catch(({ message }) =>
      sendJson(response, 400, { error: { message } }),
    );
  });
  const url = loopbackUrl(await listen(server));
  const key = { secret: "BACKEND_MODEL" };
  return {
    url,
    /** An agent's `model`. The gateway needs `vars` too. */
    settings: { openai: { url: `${url}/v1`, key }, anthropic: { url, key } },
    vars: { BACKEND_MODEL: PROVIDER_KEY },

    /** It answers the requests that name its `model`, and any that names no script's. */
    script(steps: Step[], options?: { mayTrim?: boolean; sideReply?: Step }) {
      newest = newScript(steps, options);
      scripts.set(newest.model, newest);
      return newest;
    },
    stop: () => close(server),
  };
}
