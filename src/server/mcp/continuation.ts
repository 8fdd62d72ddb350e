/**
 * A stateless server asks for input by ending the request. The client then sends the call again, with its
 * answers and the server's `requestState`. That is the same call, so it must not be asked about or counted
 * twice. The gateway wraps the state in a signed token, which can be used once.
 */
import { jwtVerify, SignJWT } from "jose";
import { CountersignError } from "../../core/protocol/errors.ts";
import { TIMING } from "../../core/protocol/limits.ts";
import { keyOf } from "../auth/tokens.ts";
import { randomId } from "../clock.ts";
import type { ToolRoute } from "../conversation/mcp-sessions.ts";
import { settingsOf } from "../settings/settings.ts";
import { tenantOf } from "../tenant/client.ts";
import type { McpExchange } from "./exchange.ts";
import type { McpRelease } from "./guard.ts";

const ALGORITHM = "HS256";
const TYPE = "countersign-continuation+jwt";

export interface Continuation {
  release: McpRelease;
  route: ToolRoute;
  requestState?: string;
}

/** `inputDigest` is that of the call as the client makes it. */
export async function signContinuation(
  exchange: McpExchange,
  inputDigest: string,
  continuation: Continuation,
): Promise<string> {
  return new SignJWT({ ...continuation })
    .setProtectedHeader({ alg: ALGORITHM, typ: TYPE })
    .setSubject(subjectOf(exchange, inputDigest))
    .setJti(randomId())
    .setExpirationTime(Math.ceil((Date.now() + TIMING.mcpInputMs) / 1000))
    .sign(await keyFor(exchange));
}

export async function redeemContinuation(
  exchange: McpExchange,
  inputDigest: string,
  token: string,
): Promise<Continuation> {
  const expected = {
    algorithms: [ALGORITHM],
    typ: TYPE,
    subject: subjectOf(exchange, inputDigest),
  };
  const verified = await jwtVerify<Continuation>(token, await keyFor(exchange), expected).catch(
    () => {},
  );
  const tenant = tenantOf(exchange.env, exchange.guard.who.tenantId);
  const name = `continuation ${verified?.payload.jti}`;
  // Remembered for longer than it is valid, since the two clocks may differ.
  if (verified && (await tenant.once((it) => it.spendOnce(name, 2 * TIMING.mcpInputMs)))) {
    return verified.payload;
  }
  const message = "this requestState has expired, has been used, or belongs to another call";
  throw new CountersignError("invalid_input", message);
}

function subjectOf({ guard, agent }: McpExchange, inputDigest: string): string {
  return [guard.conversationId, agent.name, inputDigest].join(" ");
}

function keyFor({ env }: McpExchange): Promise<CryptoKey> {
  return keyOf(settingsOf(env).runTokenSecrets[0], TYPE);
}
