/** During a deploy, a Worker and an object may be of different releases. */
import { expect, test } from "vitest";
import { connect } from "../../src/server/conversation/client.ts";
import { readConnection } from "../../src/server/conversation/connect.ts";

const RELEASED_HEADER = "Countersign-Connection";

/** Reads a connection as an object of 0.1.0 does, and answers with it. */
async function releasedFetch(request: Request): Promise<Response> {
  const header = request.headers.get(RELEASED_HEADER);
  return Response.json(header ? JSON.parse(decodeURIComponent(header)) : await request.json());
}

const env = { CONVERSATIONS: { getByName: () => ({ fetch: releasedFetch }) } };
const socket = { over: "socket", caller: { conversationId: "c" } };

test("a socket reaches an object of 0.1.0, unless that would log the user's token", async () => {
  expect(await (await connect(env, socket)).json()).toEqual(socket);
  const withToken = { ...socket, caller: { ...socket.caller, token: "jwt" } };
  await expect(connect(env, withToken)).rejects.toMatchObject({ code: "unavailable" });
});

test("an object reads the connection that a Worker of 0.1.0 sends", async () => {
  const headers = { [RELEASED_HEADER]: encodeURIComponent(JSON.stringify(socket)) };
  expect(await readConnection(new Request("https://object.invalid", { headers }))).toEqual(socket);
});
