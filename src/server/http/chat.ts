import { Hono } from "hono";
import { answerOf } from "../../core/policy/answer-path.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import {
  BEARER_SUBPROTOCOL_PREFIX,
  SUBPROTOCOL,
  TICKET_SUBPROTOCOL_PREFIX,
} from "../../core/protocol/frames.ts";
import { idSchema, parseWith } from "../../core/protocol/parse.ts";
import { answerFields, clientBodySchema, messageBody } from "../../core/protocol/requests.ts";
import { hasHistory, lastUserText } from "../../core/protocol/transcript.ts";
import type { Caller } from "../../core/runs/run.ts";
import { signTicket, verifyTicket } from "../auth/socket-ticket.ts";
import { admit, findAgent, requireBackend } from "../conversation/admit.ts";
import { connect, conversationOf } from "../conversation/client.ts";
import { currentBundle } from "../db/policy-cache.ts";
import { tenantOf } from "../tenant/client.ts";
import { type Arrival, arrive, locate } from "./caller.ts";
import { cursorOf, pageQuery, socketQuery, transcriptQuery } from "./queries.ts";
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
  const { caller } = await arriveAtChat(c);
  const { conversationId } = caller;
  const ticketId = await conversationOf(c.env, caller).retrying((it) => it.issueTicket(caller));
  const ticket = await signTicket(c.env, { conversationId, ticketId });
  return uncached({ ticket });
});

chatRoutes.on("POST", CHAT_PATHS, async (c) => {
  const identity = await userOf(c);
  const body = await readObject(c);
  const addressed = findAgent(await currentBundle(c.env), c.req.param("agent"));
  const { caller, request } = await locate(c, addressed, { identity, token: bearerOf(c), body });
  // A stop or a denial can only prevent a call, so no policy refuses either.
  if (c.req.header("X-Agent-Stop")) {
    await conversationOf(c.env, caller).once((it) => it.stop());
    return c.body(null, 204);
  }

  const given = answerOf(addressed, request);
  if (given) {
    if (given.allow) await admit(c.env, identity, addressed.name);
    const fields = parseBody(answerFields, request.body);
    const by = { principalId: identity.principalId, roles: [], identity };
    await conversationOf(c.env, caller).once((it) => it.answer({ ...fields, ...given }, by));
    return c.body(null, 204);
  }

  const { agent, policyVersion } = await admit(c.env, identity, addressed.name);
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
  const { caller } = await arriveAtChat(c);
  const { before } = parseWith(transcriptQuery, c.req.query(), "the query");
  const transcript = await conversationOf(c.env, caller).retrying((it) => it.transcript(before));
  return uncached(transcript);
});

chatRoutes.get("/v1/agents/:agent/threads", async (c) => {
  const identity = await userOf(c);
  const page = parseWith(pageQuery, c.req.query(), "the query");
  const { agent } = await admit(c.env, identity, c.req.param("agent"));
  const { items, next } = await tenantOf(c.env, identity.tenantId).retrying((tenant) =>
    tenant.threadsOf(identity.principalId, agent.name, page),
  );
  return uncached({ threads: items, next: next === undefined ? null : cursorOf(next) });
});

chatRoutes.on("GET", besideChat("grants"), async (c) => {
  const { caller } = await arriveAtChat(c);
  const grants = await conversationOf(c.env, caller).once((it) => it.grants());
  return uncached({ grants });
});

chatRoutes.on("DELETE", besideChat("grants/:grantId"), async (c) => {
  const { caller, policyVersion } = await arriveAtChat(c);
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
    return (await arriveAtChat(c, after(BEARER_SUBPROTOCOL_PREFIX))).caller;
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

/** For a request with no body, whose query names the thread. */
async function arriveAtChat(c: Ctx, token = bearerOf(c)): Promise<Arrival> {
  const identity = await userOf(c, token);
  const body = Object.fromEntries(new URL(c.req.url).searchParams);
  return arrive(c, { identity, token, agentName: c.req.param("agent"), body });
}
