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
import { lastUserText } from "../../core/protocol/transcript.ts";
import { identityOf, noteIdentity } from "../../core/runs/presence.ts";
import type { Caller } from "../../core/runs/run.ts";
import { acceptMessage, acceptNamedMessage, acceptStop } from "../../core/runs/runs.ts";
import { spendRequest } from "../auth/rate-limit.ts";
import { verifyUserToken } from "../auth/tokens.ts";
import { heapBytesOf, MEMORY } from "../durable/memory-budget.ts";
import { logFailure } from "../log.ts";
import { type Admission, admit, requireBackend, tokenToKeep } from "./admit.ts";
import type { Host } from "./host.ts";

/** Takes one frame from a client. If it cannot, that socket alone is told, and it stays open. */
export async function takeFrame(
  host: Host,
  socket: WebSocket,
  data: string | ArrayBuffer,
): Promise<void> {
  const caller = host.sockets.callerOf(socket);
  if (!caller) return;
  host.sockets.hear(socket, Date.now());
  let frame: ClientFrame | undefined;
  let id: string | undefined;
  try {
    const json = readJson(data);
    // Read first, so that even the refusal of a malformed frame names it.
    id = isJsonObject(json) ? idSchema.safeParse(json.id).data : undefined;
    frame = parseWith(clientFrame, json, "the frame");
    spendRequest(host.env, "user", caller.identity);
    if (frame.type === "auth") {
      host.sockets.setCaller(socket, await renewed(host, caller, frame.token));
    } else {
      const accepted = await act(host, caller, frame);
      if (accepted) host.sockets.send(socket, accepted);
    }
  } catch (error) {
    if (!(error instanceof CountersignError)) logFailure("frame_failed", error);
    const { code, message } = toErrorBody(error);
    const authorizationId = frame?.type === "answer" ? frame.authorizationId : undefined;
    host.sockets.send(socket, { type: "error", code, message, authorizationId, id });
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
  host: Host,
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
    host.transact((tx) => acceptStop(tx, frame));
    return frame.id === undefined ? undefined : { type: "accepted", id: frame.id };
  }

  const { id } = frame;
  if (frame.type === "answer") {
    if (frame.allow) await readmit(host, caller, frame);
    await host.orchestrator.answer(frame, { principalId: identity.principalId, roles: [] });
    if (id === undefined) return undefined;
    const { state, deferred } = host.store.findCallByRequest(frame.authorizationId) ?? {};
    const isWaiting = state?.is === "pending" || (state?.is === "approved" && deferred);
    return { type: "accepted", id, waiting: isWaiting || undefined };
  }
  const { agent, policyVersion } = await readmit(host, caller, frame);
  requireBackend(agent);
  const { body: stock, text = lastUserText(stock?.messages) } = frame;
  const turn = { caller, text, stock, settings: agent.settings, policyVersion };
  if (id === undefined) return void host.transact((tx) => acceptMessage(tx, turn));
  const runId = host.transact((tx) => acceptNamedMessage(tx, id, turn));
  return { type: "accepted", id, runId, waiting: !host.store.findRun(runId) || undefined };
}

/** A socket can outlast the permission that opened it. The frame is held while that is checked. */
function readmit(host: Host, caller: Caller, frame: ClientFrame): Promise<Admission> {
  const memory = MEMORY.parsed.reserveNow(heapBytesOf(measure(frame)));
  return admit(host.env, identityOf(host, caller), caller.agent).finally(() =>
    memory[Symbol.dispose](),
  );
}

async function renewed(host: Host, caller: Caller, token: string): Promise<Caller> {
  const { env } = host;
  const identity = await verifyUserToken(env, token);
  const { principalId, tenantId } = caller.identity;
  if (identity.principalId !== principalId || identity.tenantId !== tenantId) {
    throw new CountersignError("unauthorized", "the new token is not of this socket's principal");
  }
  // First, since a token that may no longer open the conversation must still take its roles away.
  host.transact((tx) => noteIdentity(tx, identity));
  const { agent } = await admit(env, identity, caller.agent);
  return { ...caller, identity, token: tokenToKeep(agent, token) };
}
