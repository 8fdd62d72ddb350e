/** Answers a program: asks the provider, settles the reply's calls, and asks again if none is released. */
import { type ReplyStream, StreamError } from "../../core/model-proxy/apis/api.ts";
import { parseReply } from "../../core/model-proxy/apis/values.ts";
import { HeldStream } from "../../core/model-proxy/held-stream.ts";
import type { Concluded } from "../../core/model-proxy/rounds.ts";
import { toErrorBody } from "../../core/protocol/errors.ts";
import { isJsonObject, type JsonObject } from "../../core/protocol/json.ts";
import { TIMING } from "../../core/protocol/limits.ts";
import { ClientStream } from "../client-stream.ts";
import { logFailure } from "../log.ts";
import { ExchangeGuard, type Waiter } from "./guard.ts";
import type { Prepared } from "./prepare.ts";
import {
  headersToPass,
  type ProviderClient,
  ProviderError,
  readReply,
  readRound,
  requireEventStream,
} from "./provider.ts";

const KEEP_ALIVE_MS = 10_000;
/** Storage shares the isolate's thread, so it is kept out of the first token's way. */
const OPEN_AFTER_MS = 50;

export interface ProxiedReply {
  response: Response;
  /** Resolves once the exchange is over. It never rejects. */
  done: Promise<void>;
}

/** A failure before the provider's first answer is thrown, so that it keeps its status. */
export async function reply(prepared: Prepared, provider: ProviderClient): Promise<ProxiedReply> {
  const guard = new ExchangeGuard(prepared);
  try {
    return prepared.body.json.stream === true
      ? await streamed(prepared, provider, guard)
      : { response: await unstreamed(prepared, provider, guard), done: Promise.resolve() };
  } catch (error) {
    await abandon(guard);
    throw error;
  }
}

/** `ask` sends one round's request, and reads its reply. */
async function runRounds(
  { api, body, rounds }: Prepared,
  guard: ExchangeGuard,
  waiter: Waiter,
  ask: (request: JsonObject) => Promise<JsonObject>,
): Promise<Concluded> {
  for (let request = rounds.nextRequest(); request; request = rounds.nextRequest()) {
    const reply = await ask(request);
    rounds.add(reply, await guard.settle(rounds.callsOf(reply), api.isCutOff(reply), waiter));
  }
  const concluded = await rounds.conclude(api.mustBeJson(body.json));
  waiter.client?.left.throwIfAborted();
  await guard.close(concluded.stored);
  return concluded;
}

async function unstreamed(
  prepared: Prepared,
  provider: ProviderClient,
  guard: ExchangeGuard,
): Promise<Response> {
  const waiter = { deadline: Date.now() + TIMING.unstreamedWaitMs };
  let headers: Headers | undefined;
  const { reply } = await runRounds(prepared, guard, waiter, async (request) => {
    const [response] = await Promise.all([
      provider.send(prepared.body.serialize(request)),
      guard.open(),
    ]);
    headers = headersToPass(response);
    return readReply(response);
  });
  return Response.json(reply, { headers });
}

async function streamed(
  prepared: Prepared,
  provider: ProviderClient,
  guard: ExchangeGuard,
): Promise<ProxiedReply> {
  const { api, body, arrival } = prepared;
  const client = new ClientStream();
  const started = Promise.withResolvers<Headers>();
  const mustHold = api.mustBeJson(body.json) && arrival.listing.names.length > 0;
  const stream = mustHold ? new HeldStream(api) : api.createStream();
  let timer: number | undefined;

  async function ask(request: JsonObject): Promise<JsonObject> {
    const response = requireEventStream(await provider.send(body.serialize(request), client.left));
    started.resolve(headersToPass(response));
    timer ??= setInterval(() => client.write(stream.keepAlive()), KEEP_ALIVE_MS);
    return readRound(response, stream, (events) => client.write(events));
  }

  async function run(): Promise<void> {
    try {
      const waiter = { deadline: Infinity, client };
      const { reply, conclusion } = await runRounds(prepared, guard, waiter, ask);
      void client.write(stream.finish(reply, conclusion));
    } catch (error) {
      if (timer === undefined) return started.reject(error);
      await abandon(guard);
      if (!client.left.aborted) {
        void client.write(provider.withoutKey(errorEventOf(error, prepared, stream)));
      }
    } finally {
      clearInterval(timer ?? null);
    }
    await client.close();
  }

  const done = run();
  // A failure comes up again when the reply needs its run.
  const opening = setTimeout(() => guard.open().catch(() => {}), OPEN_AFTER_MS);
  void done.finally(() => clearTimeout(opening));
  const headers = await started.promise;
  headers.set("Cache-Control", "no-cache");
  return { response: new Response(client.body, { headers }), done };
}

function errorEventOf(error: unknown, { api }: Prepared, stream: ReplyStream): string {
  if (error instanceof StreamError) return error.event;
  logFailure("model_reply_failed", error);
  if (!(error instanceof ProviderError)) return stream.fail(api.errorOf(toErrorBody(error)));
  const said = errorIn(error.text);
  const own = api.errorOf({ code: "backend_unavailable", message: error.message });
  return stream.fail(said ? { ...own, error: said } : own);
}

function errorIn(text: string): JsonObject | undefined {
  try {
    const { error } = parseReply(text);
    return isJsonObject(error) ? error : undefined;
  } catch {
    return undefined;
  }
}

/** If this fails too, the calls are withdrawn once their caller has been silent for long enough. */
function abandon(guard: ExchangeGuard): Promise<void> {
  return guard.close().catch((error: unknown) => logFailure("model_exchange_unclosed", error));
}
