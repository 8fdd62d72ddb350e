import { CountersignError, toErrorBody } from "../../core/protocol/errors.ts";
import type { AcceptedFrame, ClientFrame } from "../../core/protocol/frames.ts";
import {
  byteLength,
  isJsonObject,
  type Json,
  measure,
  parseJson,
} from "../../core/protocol/json.ts";
import { formatBytes, LIMITS } from "../../core/protocol/limits.ts";
import { idSchema, parseWith } from "../../core/protocol/parse.ts";
import { clientFrame } from "../../core/protocol/requests.ts";
import { lastUserText } from "../../core/protocol/standard-client.ts";
import { identityOf, noteIdentity } from "../../core/runs/identity.ts";
import type { Caller } from "../../core/runs/run.ts";
import { acceptMessage, acceptNamedMessage, acceptStop } from "../../core/runs/runs.ts";
import { spendRequest } from "../auth/rate-limit.ts";
import { verifyUserToken } from "../auth/user-token.ts";
import { heapBytesOf, MEMORY } from "../durable/memory-budget.ts";
import { logFailure } from "../log.ts";
import { admit, requireBackend, tokenToKeep } from "./admit.ts";
import { takeAnswer } from "./answers.ts";
import type { Engine } from "./host.ts";

/** Takes one frame from a client. If it cannot, that socket alone is told, and it stays open. */
export async function takeFrame(
  engine: Engine,
  socket: WebSocket,
  data: string | ArrayBuffer,
): Promise<void> {
  const caller = engine.sockets.callerOf(socket);
  if (!caller) return;
  engine.sockets.hear(socket, Date.now());
  let frame: ClientFrame | undefined;
  let id: string | undefined;
  try {
    const json = readJson(data);
    // Read first, so that even the refusal of a malformed frame names it.
    id = isJsonObject(json) ? idSchema.safeParse(json.id).data : undefined;
    frame = parseWith(clientFrame, json, "the frame");
    spendRequest(engine.env, "user", caller.identity);
    if (frame.type === "auth") {
      engine.sockets.setCaller(socket, await renewed(engine, caller, frame.token));
    } else {
      const accepted = await act(engine, caller, frame);
      if (accepted) engine.sockets.send(socket, accepted);
    }
  } catch (error) {
    if (!(error instanceof CountersignError)) logFailure("frame_failed", error);
    const { code, message } = toErrorBody(error);
    const authorizationId = frame?.type === "answer" ? frame.authorizationId : undefined;
    engine.sockets.send(socket, { type: "error", code, message, authorizationId, id });
  }
}

function readJson(data: string | ArrayBuffer): Json {
  if (typeof data !== "string") {
    throw new CountersignError("invalid_input", "a frame must be JSON text, not binary");
  }
  if (data.length > LIMITS.requestBytes || byteLength(data) > LIMITS.requestBytes) {
    const limit = formatBytes(LIMITS.requestBytes);
    throw new CountersignError("too_large", `the frame is larger than the limit of ${limit}`);
  }
  return parseJson(data, "the frame");
}

async function act(
  engine: Engine,
  caller: Caller,
  frame: Exclude<ClientFrame, { type: "auth" }>,
): Promise<AcceptedFrame | undefined> {
  const { identity } = caller;
  if (Date.now() >= identity.expiresAt) {
    throw new CountersignError(
      "unauthorized",
      'this socket\'s token has expired; send {"type": "auth", "token": …} with a fresh one',
    );
  }
  if (frame.type === "stop") {
    engine.step((step) => acceptStop(step, frame));
    return frame.id === undefined ? undefined : { type: "accepted", id: frame.id };
  }

  // A socket can outlast the permission that opened it. The frame is held while that is checked.
  const current = identityOf(engine, caller);
  const memory = MEMORY.parsed.reserveNow(heapBytesOf(measure(frame)));
  const { agent, policyVersion } = await admit(engine.env, current, caller.agent).finally(() =>
    memory[Symbol.dispose](),
  );
  const { id } = frame;
  if (frame.type === "answer") {
    await takeAnswer(engine, frame, { principalId: identity.principalId, roles: [] });
    if (id === undefined) return undefined;
    const isParked = engine.ledger.findCallByQuestion(frame.authorizationId)?.state.is === "parked";
    return { type: "accepted", id, waiting: isParked || undefined };
  }
  requireBackend(agent);
  const { body: stock, text = lastUserText(stock?.messages) } = frame;
  const turn = { caller, text, stock, settings: agent.settings, policyVersion };
  if (id === undefined) return void engine.step((step) => acceptMessage(step, turn));
  const runId = engine.step((step) => acceptNamedMessage(step, id, turn));
  return { type: "accepted", id, runId, waiting: !engine.ledger.findRun(runId) || undefined };
}

async function renewed(engine: Engine, caller: Caller, token: string): Promise<Caller> {
  const { env } = engine;
  const identity = await verifyUserToken(env, token);
  const { principalId, tenantId } = caller.identity;
  if (identity.principalId !== principalId || identity.tenantId !== tenantId) {
    throw new CountersignError("unauthorized", "the new token is not of this socket's principal");
  }
  // First, since a token that may no longer open the conversation must still take its roles away.
  engine.step((step) => noteIdentity(step, identity));
  const { agent } = await admit(env, identity, caller.agent);
  return { ...caller, identity, token: tokenToKeep(agent, token) };
}
