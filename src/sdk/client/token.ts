import { decodeJwt } from "jose/jwt/decode";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { ConversationOptions } from "./types.ts";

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
      const error = new CountersignError("unavailable", "could not get a token to sign in with");
      throw Object.assign(error, { cause });
    }
  }
}

/** This device's clock may be wrong either way, so the token's whole life bounds the answer. */
function remainingMs(token: string): number {
  let claims: { exp?: number; iat?: number };
  try {
    claims = decodeJwt(token);
  } catch {
    throw new CountersignError(
      "unauthorized",
      "`token` did not give a JWT; is the user signed in?",
    );
  }
  const { exp = 0, iat } = claims;
  const byClock = exp * 1000 - Date.now();
  const life = iat === undefined ? undefined : (exp - iat) * 1000;
  return byClock > 0 ? Math.min(byClock, life ?? byClock) : (life ?? UNKNOWN_LIFE_MS);
}
