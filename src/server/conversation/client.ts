/** How the Worker reaches a Conversation object. */
import { CountersignError } from "../../core/protocol/errors.ts";
import { type ObjectClient, objectClient } from "../durable/object.ts";
import type { Env } from "../settings/settings.ts";
import { CONNECTION_HEADER, type Connection, LOGGED_HEADER, REFUSED } from "./connect.ts";
import type { Conversation } from "./conversation.ts";

const OBJECT_URL = "https://conversation.invalid/";

export function conversationOf(
  env: Env,
  { conversationId }: { conversationId: string },
): ObjectClient<Conversation> {
  return objectClient(env, "CONVERSATIONS", conversationId);
}

/** The request is built afresh, so nothing that the client sent reaches the object unverified. */
export async function connect(env: Env, connection: Connection): Promise<Response> {
  try {
    return await send(env, connection, CONNECTION_HEADER);
  } catch (error) {
    // During a deploy the object may be of 0.1.0. A user's token is never put in its header.
    const isUnreachable = error instanceof CountersignError && error.code === "unavailable";
    if (!isUnreachable || connection.over !== "socket" || connection.caller.token) throw error;
    return send(env, connection, LOGGED_HEADER);
  }
}

function send(env: Env, connection: Connection, header: string): Promise<Response> {
  const json = JSON.stringify(connection);
  const { caller } = connection.over === "socket" ? connection : connection.turn;
  const request = new Request(
    OBJECT_URL,
    connection.over === "socket"
      ? { headers: { Upgrade: "websocket", [header]: encodeURIComponent(json) } }
      : { method: "POST", body: json },
  );
  return conversationOf(env, caller).once<Response>(async (conversation) => {
    const response = await conversation.fetch(request);
    return response.status === REFUSED ? response.json() : { ok: true, value: response };
  });
}
