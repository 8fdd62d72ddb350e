import { Hono } from "hono";
import type { ModelApi } from "../../core/model-proxy/apis/api.ts";
import { CHAT } from "../../core/model-proxy/apis/chat.ts";
import { MESSAGES } from "../../core/model-proxy/apis/messages.ts";
import { RESPONSES } from "../../core/model-proxy/apis/responses.ts";
import { LargeJson } from "../../core/model-proxy/large-json.ts";
import type { Agent } from "../../core/policy/agent.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { idSchema, parseWith } from "../../core/protocol/parse.ts";
import { THREAD_HEADER } from "../../core/protocol/runs.ts";
import { randomId } from "../clock.ts";
import { admit, findAgent } from "../conversation/admit.ts";
import { currentBundle } from "../db/policy-cache.ts";
import { MEMORY, type Reservation, SMALL_BYTES } from "../durable/memory-budget.ts";
import { type Place, type Prepared, prepare } from "../model-proxy/prepare.ts";
import { headersToPass, ProviderClient, ProviderError } from "../model-proxy/provider.ts";
import { type ProxiedReply, reply } from "../model-proxy/reply.ts";
import { tenantOf } from "../tenant/client.ts";
import { callerOf } from "./caller.ts";
import {
  type AppEnv,
  answerError,
  bearerOf,
  type Ctx,
  programOf,
  readBytes,
  requireKeyOf,
  requireRunOf,
  runOf,
} from "./request.ts";

/** What opencode, Codex and Claude Code name their sessions by. */
const SESSION_HEADERS = ["x-session-id", "session-id", "session_id", "x-claude-code-session-id"];
/** A program that names no thread is looked up by this many keys of its newest replies. */
const THREAD_KEYS = 64;
const RENEW_MS = 10_000;
/** What a request takes for each byte that is parsed: its text, its values, and its text again. */
const HEAP_PER_PARSED_BYTE = 6;

export const modelProxyRoutes = new Hono<AppEnv>();

interface Program {
  agent: Agent;
  tenantId: string;
  provider: ProviderClient;
  locate(keys: string[]): Promise<Place>;
}

type Handler = (c: Ctx, api: ModelApi, program: Program) => Promise<Response>;

function route(method: "GET" | "POST", api: ModelApi, path: string, handle: Handler): void {
  modelProxyRoutes.on(method, `/v1/agents/:agent/${api.vendor}${path}`, (c) =>
    authenticate(c, api, path)
      .then((program) => handle(c, api, program))
      .catch((error: unknown) => answerInShapeOf(api, error, c)),
  );
}

route("POST", CHAT, "/chat/completions", withRequest(reply));
route("POST", RESPONSES, "/responses", withRequest(reply));
route("GET", CHAT, "/models", listModels);
route("POST", MESSAGES, "/v1/messages", withRequest(reply));
route("POST", MESSAGES, "/v1/messages/count_tokens", withRequest(countTokens));
route("GET", MESSAGES, "/v1/models", listModels);

/** Codex tries a WebSocket first. This status makes it fall back at once. */
modelProxyRoutes.get("/v1/agents/:agent/openai/responses", (c) => {
  const message = "WebSockets are not served; send a POST";
  return c.json(RESPONSES.errorOf({ code: "invalid_input", message }), 426);
});

for (const api of [CHAT, MESSAGES]) {
  modelProxyRoutes.use(`/v1/agents/:agent/${api.vendor}/*`, async (c) => {
    const message = `the model proxy does not serve ${c.req.method} at this path`;
    return answerInShapeOf(api, new CountersignError("not_found", message), c);
  });
}

function answerInShapeOf({ errorOf }: ModelApi, error: unknown, c: Ctx): Response {
  if (error instanceof Error) c.error = error;
  return error instanceof ProviderError
    ? new Response(error.text, error.init)
    : answerError(error, c, errorOf);
}

async function authenticate(c: Ctx, { vendor }: ModelApi, path: string): Promise<Program> {
  const name = c.req.param("agent") ?? "";
  const key = c.req.header("x-api-key") || bearerOf(c);
  const program = (await asProgram(c, name, key)) ?? (await asRun(c, name, key));
  const settings = program.agent.model[vendor];
  if (!settings) {
    const message = `the agent "${name}" has no such provider; set agents.${name}.model.${vendor}`;
    throw new CountersignError("not_found", message);
  }
  return { ...program, provider: new ProviderClient(c.env, vendor, settings, path, c.req.raw) };
}

async function asRun(c: Ctx, name: string, token: string): Promise<Omit<Program, "provider">> {
  const { conversationId, runId, tenantId } = requireRunOf(await runOf(c, token), name);
  const agent = findAgent(await currentBundle(c.env), name);
  return { agent, tenantId, locate: async () => ({ conversationId, source: { runId } }) };
}

async function asProgram(
  c: Ctx,
  name: string,
  key: string,
): Promise<Omit<Program, "provider"> | undefined> {
  const program = await programOf(c, { key });
  if (!program) return undefined;
  const identity = requireKeyOf(program, name);
  const { agent, policyVersion } = await admit(c.env, identity, name);
  const { tenantId, keyId } = identity;
  const tenant = tenantOf(c.env, tenantId);
  const scoped = (keys: string[]): string[] => keys.map((it) => `${keyId} ${it}`);

  async function placeIn(threadId: string): Promise<Place> {
    const caller = await callerOf(c, identity, name, threadId);
    const source = { caller, settings: agent.settings, policyVersion };
    return { conversationId: caller.conversationId, source };
  }

  async function locate(keys: string[]): Promise<Place> {
    const header = [THREAD_HEADER, ...SESSION_HEADERS].find((it) => c.req.header(it));
    if (header) return placeIn(parseWith(idSchema, c.req.header(header), `the header ${header}`));
    const newest = scoped(keys.slice(0, THREAD_KEYS));
    const known = keys.length > 0 && (await tenant.retrying((it) => it.findThread(newest)));
    const threadId = known || randomId();
    return {
      ...(await placeIn(threadId)),
      fileReply: (own) => tenant.retrying((it) => it.fileReply(threadId, scoped(own))),
    };
  }

  return { agent, tenantId, locate };
}

/** The body counts against the isolate's memory until the reply has ended. */
function withRequest(
  answer: (prepared: Prepared, provider: ProviderClient) => Promise<ProxiedReply>,
): Handler {
  return async (c, api, { agent, tenantId, provider, locate }) => {
    let reservation: Reservation | undefined;
    let timer: number | null = null;
    const release = (): void => {
      clearInterval(timer);
      reservation?.[Symbol.dispose]();
    };
    try {
      const bytes = await readBytes(
        c,
        LIMITS.modelRequestBytes,
        "the request body",
        async (most) => {
          reservation = await MEMORY.modelRequests.reserve(most, tenantId);
          if (most > SMALL_BYTES) timer = setInterval(() => reservation?.renew(), RENEW_MS);
        },
      );
      const body = new LargeJson(bytes, randomId());
      reservation?.renew(bytes.length + HEAP_PER_PARSED_BYTE * body.parsedBytes);
      const prepared = await prepare({ env: c.env, agent, api, body, locate });
      const { response, done } = await answer(prepared, provider);
      c.executionCtx.waitUntil(done.finally(release));
      return response;
    } catch (error) {
      release();
      throw error;
    }
  };
}

/** It counts what the provider would be sent, and reports nothing. */
async function countTokens(prepared: Prepared, provider: ProviderClient): Promise<ProxiedReply> {
  const request = prepared.body.serialize(prepared.rounds.nextRequest() ?? {});
  return { response: passOn(await provider.send(request)), done: Promise.resolve() };
}

async function listModels(_c: Ctx, _api: ModelApi, { provider }: Program): Promise<Response> {
  return passOn(await provider.send());
}

function passOn(response: Response): Response {
  return new Response(response.body, { headers: headersToPass(response) });
}
