/** Requests to a model's provider, with the key that the program never sees. */

import { createParser } from "eventsource-parser";
import { badReply, type ReplyStream } from "../../core/model-proxy/apis/api.ts";
import { parseReply, replyTooLarge } from "../../core/model-proxy/apis/values.ts";
import type { Provider, Vendor } from "../../core/policy/agent.ts";
import type { JsonObject } from "../../core/protocol/json.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { isEventStream, sendRequest, textOf } from "../outbound.ts";
import { backendSecret, type Env } from "../settings/settings.ts";

/** Any other header could choose an account, or make a gateway in between send the key elsewhere. */
const REQUEST_HEADERS =
  /^(accept|user-agent|originator|version|x-app|(x-)?session[-_]id|thread-id|x-client-request-id|anthropic-(beta|version)|openai-beta|x-(claude-code|codex|openai|stainless)-.*)$/;
const REPLY_HEADERS =
  /^(content-type|(x-)?request-id|retry-after(-ms)?|x-should-retry|openai-(model|version)|x-codex-.*|(anthropic|x)-ratelimit-.*)$/;

const UPLOAD_CHUNK_BYTES = 256 * 1024;

export type Pieces = (string | Uint8Array)[];

/** The provider's own error, which passes through. */
export class ProviderError extends Error {
  readonly text: string;
  readonly init: { status: number; headers: Headers };

  constructor(text: string, init: ProviderError["init"]) {
    super(`the model's provider answered ${init.status}`);
    this.text = text;
    this.init = init;
  }
}

export class ProviderClient {
  readonly #url: URL;
  readonly #headers: Headers;
  readonly #key: string;

  /** `path` is what follows the base URL in the program's `request`. */
  constructor(env: Env, vendor: Vendor, provider: Provider, path: string, request: Request) {
    this.#key = backendSecret(env, provider.key.secret);
    this.#url = new URL(provider.url);
    this.#url.pathname = this.#url.pathname.replace(/\/+$/, "") + path;
    if (request.url.includes("?")) {
      const fixed = new Set(this.#url.searchParams.keys());
      for (const [name, value] of new URL(request.url).searchParams) {
        if (!fixed.has(name)) this.#url.searchParams.append(name, value);
      }
    }
    this.#headers = only(request.headers, REQUEST_HEADERS);
    if (vendor === "anthropic") this.#headers.set("x-api-key", this.#key);
    else this.#headers.set("Authorization", `Bearer ${this.#key}`);
  }

  /** A GET if there is no body. Any status but 2xx is thrown. */
  async send(body?: Pieces, signal?: AbortSignal): Promise<Response> {
    const headers = this.#headers;
    if (body) headers.set("Content-Type", "application/json");
    const init = body ? { method: "POST", body: bodyOf(body) } : {};
    const response = await sendRequest(this.#url, { ...init, headers, signal }).catch(() => {
      throw badReply("could not be reached");
    });
    if (response.ok) return response;
    const { status } = response;
    const text = await readText(response);
    if (status < 400) throw badReply(`answered ${status}, and redirects are not followed`);
    throw new ProviderError(this.withoutKey(text), { status, headers: headersToPass(response) });
  }

  /** A provider's error may quote the key. */
  withoutKey(text: string): string {
    return text.replaceAll(this.#key, "[the provider's key]");
  }
}

export function headersToPass({ headers }: Response): Headers {
  return only(headers, REPLY_HEADERS);
}

function only(headers: Headers, names: RegExp): Headers {
  return new Headers([...headers].filter(([name]) => names.test(name)));
}

/** Joining the pieces would copy the whole request. */
function bodyOf(pieces: Pieces): string | ReadableStream {
  if (pieces.length === 1 && typeof pieces[0] === "string") return pieces[0];
  const parts = toBytes(pieces);
  const stream = new FixedLengthStream(parts.reduce((sum, { length }) => sum + length, 0));
  // A provider may answer before it has read it all. The answer then says why.
  write(parts, stream.writable.getWriter()).catch(() => {});
  return stream.readable;
}

export function toBytes(pieces: Pieces): Uint8Array[] {
  const utf8 = new TextEncoder();
  return pieces.map((piece) => (typeof piece === "string" ? utf8.encode(piece) : piece));
}

async function write(parts: Uint8Array[], writer: WritableStreamDefaultWriter): Promise<void> {
  for (const part of parts) {
    for (let at = 0; at < part.length; at += UPLOAD_CHUNK_BYTES) {
      await writer.write(part.subarray(at, at + UPLOAD_CHUNK_BYTES));
    }
  }
  await writer.close();
}

/** Gives each piece of the body's text to `take`. */
async function readBody(response: Response, take: (text: string) => unknown): Promise<void> {
  for await (const text of textOf(response, () => badReply("broke off its reply")))
    await take(text);
}

async function readText(response: Response): Promise<string> {
  let text = "";
  await readBody(response, (piece) => {
    text += piece;
    if (text.length > LIMITS.replyLength) throw replyTooLarge();
  });
  return text;
}

export async function readReply(response: Response): Promise<JsonObject> {
  return parseReply(await readText(response));
}

/** Reads one round of a streamed reply, and gives `pass` whatever may reach the program at once. */
export async function readRound(
  response: Response,
  stream: ReplyStream,
  pass: (events: string) => Promise<void> | undefined,
): Promise<JsonObject> {
  let events = "";
  const parser = createParser({
    maxBufferSize: LIMITS.replyLength,
    onEvent: ({ data }) => {
      if (data !== "") events += stream.take(data);
    },
    onError: ({ type }) => {
      if (type === "max-buffer-size-exceeded") throw replyTooLarge();
    },
  });
  await readBody(response, async (text) => {
    try {
      parser.feed(text);
    } finally {
      // The events before a bad one still pass.
      if (events !== "") await pass(events);
      events = "";
    }
  });
  return stream.endRound();
}

export function requireEventStream(response: Response): Response {
  if (isEventStream(response.headers)) return response;
  void response.body?.cancel();
  throw badReply("did not answer with text/event-stream");
}
