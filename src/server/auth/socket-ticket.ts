/**
 * A browser can put a socket's credential only in `Sec-WebSocket-Protocol`, which Cloudflare logs.
 * So it shows a ticket, which the conversation's object takes once. The signature keeps a stranger
 * from making the gateway create objects.
 */
import { jwtVerify, SignJWT } from "jose";
import { CountersignError } from "../../core/protocol/errors.ts";
import { TIMING } from "../../core/protocol/limits.ts";
import { type Env, settingsOf } from "../settings/settings.ts";
import { keyOf } from "./tokens.ts";

const ALGORITHM = "HS256";
const TYPE = "countersign-ticket+jwt";

type TicketClaims = { conversationId: string; ticketId: string };

export async function signTicket(env: Env, claims: TicketClaims): Promise<string> {
  return new SignJWT(claims)
    .setProtectedHeader({ alg: ALGORITHM, typ: TYPE })
    .setExpirationTime(Math.ceil((Date.now() + TIMING.ticketMs) / 1000))
    .sign(await ticketKey(env));
}

export async function verifyTicket(env: Env, ticket: string): Promise<TicketClaims> {
  const key = await ticketKey(env);
  try {
    const expected = { algorithms: [ALGORITHM], typ: TYPE };
    return (await jwtVerify<TicketClaims>(ticket, key, expected)).payload;
  } catch {
    throw new CountersignError("unauthorized", "this ticket has expired, or is not this gateway's");
  }
}

function ticketKey(env: Env): Promise<CryptoKey> {
  return keyOf(settingsOf(env).runTokenSecrets[0], TYPE);
}
