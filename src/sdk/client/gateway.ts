import { decodeJwt } from "jose/jwt/decode";
import { CountersignError, type ErrorBody, unavailable } from "../../core/protocol/errors.ts";
import type { Transcript } from "../../core/protocol/transcript.ts";
import type { ConversationOptions } from "./types.ts";

const REQUEST_TIMEOUT_MS = 15_000;

/** One conversation's addresses at the gateway, and its HTTP side. */
export class ConversationApi {
  readonly tokens: TokenCache;
  readonly #base: URL;
  readonly #threadId: string;
  #hasAnswered = false;

  constructor({ url, agent, threadId, token }: ConversationOptions) {
    if (!URL.canParse(url) || !/^https?:$/.test(new URL(url).protocol)) {
      throw new CountersignError("invalid_input", "`url` must start with https:// or http://");
    }
    this.#base = new URL(url);
    const agentPath = agent === undefined ? "" : `v1/agents/${encodeURIComponent(agent)}/`;
    this.#base.pathname = this.#base.pathname.replace(/\/?$/, "/") + agentPath;
    this.#threadId = threadId;
    this.tokens = new TokenCache(token);
  }

  socketUrl(after: number): string {
    return this.#url("chat", { after: String(after) }).href.replace(/^http/, "ws");
  }

  transcript(before?: number): Promise<Transcript> {
    const url = this.#url("transcript", before === undefined ? {} : { before: String(before) });
    return this.#request<Transcript>("GET", url, "runs");
  }

  /** Opens one socket. The token itself would go in a header that Cloudflare logs. */
  async ticket(): Promise<string> {
    const url = this.#url("tickets", {});
    try {
      return (await this.#request<{ ticket: string }>("POST", url, "ticket")).ticket;
    } catch (error) {
      if ((error as CountersignError).code !== "not_found") throw error;
      const message = `${url.origin} gives no socket tickets; upgrade the gateway to this client's release`;
      throw unavailable(message, { cause: error });
    }
  }

  /** `field` is one that the gateway's reply always has. */
  async #request<Body>(method: string, url: URL, field: keyof Body): Promise<Body> {
    let response = await this.#fetch(method, url);
    if (response.status === 401) {
      await response.body?.cancel();
      this.tokens.forget();
      response = await this.#fetch(method, url);
    }
    const body: (Body & { error?: ErrorBody }) | null = await response.json().catch(() => null);
    if (response.ok && body?.[field]) return body;
    if (body?.error?.code) throw new CountersignError(body.error.code, body.error.message);
    throw unavailable(
      `${url.origin} answered ${response.status}, but not as a Countersign gateway does`,
    );
  }

  #url(route: string, query: Record<string, string>): URL {
    const search = new URLSearchParams({ threadId: this.#threadId, ...query });
    return new URL(`${route}?${search}`, this.#base);
  }

  async #fetch(method: string, url: URL): Promise<Response> {
    const headers = { Authorization: `Bearer ${await this.tokens.get()}` };
    try {
      const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
      const response = await fetch(url, { method, headers, signal });
      this.#hasAnswered = true;
      return response;
    } catch (cause) {
      throw unavailable(this.#whyUnreachable(url), { cause });
    }
  }

  /** A browser reports a refused origin as it does an outage. The hint is given only where it can be the cause. */
  #whyUnreachable({ origin }: URL): string {
    if (globalThis.navigator?.onLine === false) return "this device is offline";
    const mayBeRefused = !this.#hasAnswered && (globalThis.location?.origin ?? origin) !== origin;
    const hint = mayBeRefused ? "; if it is up, check that ALLOWED_ORIGINS lists this page" : "";
    return `could not reach ${origin}${hint}`;
  }
}

const SOONEST_RENEWAL_MS = 500;
const LATEST_RENEWAL_MS = 3_600_000;
const UNKNOWN_LIFE_MS = 10_000;

/** Keeps the user's token until half of its remaining life has passed. */
export class TokenCache {
  readonly #source: ConversationOptions["token"];
  #token = "";
  #renewAt = 0;

  constructor(source: ConversationOptions["token"]) {
    this.#source = source;
  }

  get msUntilRenewal(): number {
    return Math.max(this.#renewAt - Date.now(), SOONEST_RENEWAL_MS);
  }

  forget(): void {
    this.#renewAt = 0;
  }

  async get(): Promise<string> {
    if (Date.now() < this.#renewAt) return this.#token;
    const token = await this.#ask();
    this.#renewAt = Date.now() + Math.min(remainingMs(token) / 2, LATEST_RENEWAL_MS);
    this.#token = token;
    return token;
  }

  async #ask(): Promise<string> {
    try {
      return typeof this.#source === "function" ? await this.#source() : this.#source;
    } catch (cause) {
      throw unavailable("could not get a token to sign in with", { cause });
    }
  }
}

/** This device's clock may be wrong either way, so the result is at most the token's whole lifetime. */
function remainingMs(token: string): number {
  let claims: { exp?: number; iat?: number };
  try {
    claims = decodeJwt(token);
  } catch (cause) {
    const message = "`token` did not give a JWT; is the user signed in?";
    throw new CountersignError("unauthorized", message, undefined, { cause });
  }
  const { exp = 0, iat } = claims;
  const byClock = exp * 1000 - Date.now();
  const life = iat === undefined ? undefined : (exp - iat) * 1000;
  return byClock > 0 ? Math.min(byClock, life ?? byClock) : (life ?? UNKNOWN_LIFE_MS);
}
