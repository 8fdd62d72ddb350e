import { Hono } from "hono";
import { answerOf } from "../../core/policy/answer-path.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import {
  BEARER_SUBPROTOCOL_PREFIX,
  SUBPROTOCOL,
  TICKET_SUBPROTOCOL_PREFIX,
} from "../../core/protocol/frames.ts";
import type { JsonObject } from "../../core/protocol/json.ts";
import { idSchema, parseWith } from "../../core/protocol/parse.ts";
import { answerFields, clientBodySchema, messageBody } from "../../core/protocol/requests.ts";
import { hasHistory, lastUserText } from "../../core/protocol/transcript.ts";
import type { Caller } from "../../core/runs/run.ts";
import { signTicket, verifyTicket } from "../auth/socket-ticket.ts";
import { admit, requireBackend } from "../conversation/admit.ts";
import { connect, conversationOf } from "../conversation/client.ts";
import { type Arrival, arrive } from "./caller.ts";
import { socketQuery, transcriptQuery } from "./queries.ts";
import {
  type AppEnv,
  bearerOf,
  type Ctx,
  parseBody,
  readObject,
  uncached,
  userOf,
} from "./request.ts";

const CHAT_PATHS = ["/chat", "/v1/agents/:agent/chat"];

export const chatRoutes = new Hono<AppEnv>();

chatRoutes.on("GET", CHAT_PATHS, async (c) => {
  const offered = (c.req.header("Sec-WebSocket-Protocol") ?? "").split(",").map((p) => p.trim());
  const caller = await socketCaller(c, offered);
  if (c.req.header("Upgrade")?.toLowerCase() !== "websocket") {
    throw new CountersignError("invalid_input", "GET opens a WebSocket; POST a message to get SSE");
  }
  const { after } = parseWith(socketQuery, c.req.query(), "the query");
  const offeredSubprotocol = offered.includes(SUBPROTOCOL);
  return connect(c.env, { over: "socket", caller, after, offeredSubprotocol });
});

chatRoutes.on("POST", besideChat("tickets"), async (c) => {
  const { caller } = await arriveAtChat(c, bearerOf(c), queryOf);
  const { conversationId } = caller;
  const ticketId = await conversationOf(c.env, caller).retrying((it) => it.issueTicket(caller));
  const ticket = await signTicket(c.env, { conversationId, ticketId });
  return uncached({ ticket });
});

chatRoutes.on("POST", CHAT_PATHS, async (c) => {
  const { agent, caller, request, policyVersion } = await arriveAtChat(c, bearerOf(c), readObject);
  if (c.req.header("X-Agent-Stop")) {
    await conversationOf(c.env, caller).once((it) => it.stop());
    return c.body(null, 204);
  }

  const given = answerOf(agent, request);
  if (given) {
    const fields = parseBody(answerFields, request.body);
    const { identity } = caller;
    const by = { principalId: identity.principalId, roles: [], identity };
    await conversationOf(c.env, caller).once((it) => it.answer({ ...fields, ...given }, by));
    return c.body(null, 204);
  }

  const { threadId: _, message, ...stock } = parseBody(clientBodySchema, request.body);
  const text =
    message === undefined && hasHistory(stock)
      ? lastUserText(stock.messages)
      : parseBody(messageBody, request.body).message;
  requireBackend(agent);
  const turn = { caller, text, stock, settings: agent.settings, policyVersion };
  return connect(c.env, { over: "http", turn });
});

chatRoutes.on("GET", besideChat("transcript"), async (c) => {
  const { caller } = await arriveAtChat(c, bearerOf(c), queryOf);
  const { before } = parseWith(transcriptQuery, c.req.query(), "the query");
  const transcript = await conversationOf(c.env, caller).retrying((it) => it.transcript(before));
  return uncached(transcript);
});

chatRoutes.on("GET", besideChat("grants"), async (c) => {
  const { caller } = await arriveAtChat(c, bearerOf(c), queryOf);
  const grants = await conversationOf(c.env, caller).once((it) => it.grants());
  return uncached({ grants });
});

chatRoutes.on("DELETE", besideChat("grants/:grantId"), async (c) => {
  const { caller, policyVersion } = await arriveAtChat(c, bearerOf(c), queryOf);
  const grantId = parseWith(idSchema, c.req.param("grantId"), "the id");
  const by = { ...caller, policyVersion };
  await conversationOf(c.env, caller).once((it) => it.revokeGrant(grantId, by));
  return c.body(null, 204);
});

/** A ticket is spent before anything else is checked, so that no log holds one that still works. */
async function socketCaller(c: Ctx, offered: string[]): Promise<Caller> {
  const after = (prefix: string): string | undefined =>
    offered.find((protocol) => protocol.startsWith(prefix))?.slice(prefix.length);
  const ticket = after(TICKET_SUBPROTOCOL_PREFIX);
  if (ticket === undefined) {
    return (await arriveAtChat(c, after(BEARER_SUBPROTOCOL_PREFIX) ?? bearerOf(c), queryOf)).caller;
  }
  const verified = await verifyTicket(c.env, ticket);
  const caller = await conversationOf(c.env, verified).once((it) =>
    it.redeemTicket(verified.ticketId),
  );
  await admit(c.env, caller.identity, caller.agent);
  return caller;
}

/** A conversation's other routes stand beside its chat route, and under it. */
function besideChat(route: string): string[] {
  return CHAT_PATHS.flatMap((chat) => [chat.replace(/chat$/, route), `${chat}/${route}`]);
}

/** The token is checked first, so that nobody unknown makes the gateway read a body. */
async function arriveAtChat(
  c: Ctx,
  token: string,
  readBody: (c: Ctx) => JsonObject | Promise<JsonObject>,
): Promise<Arrival> {
  const identity = await userOf(c, token);
  return arrive(c, { identity, token, agentName: c.req.param("agent"), body: await readBody(c) });
}

function queryOf(c: Ctx): JsonObject {
  return Object.fromEntries(new URL(c.req.url).searchParams);
}
