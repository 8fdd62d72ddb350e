// Stands in for a serverless platform, which would call the two handlers itself.
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { chat, webhook } from "./route.ts";

const server = createServer(async (incoming, outgoing) => {
  const handler = incoming.url === "/webhook" ? webhook : chat;
  try {
    const init = {
      method: "POST",
      headers: incoming.headers as HeadersInit,
      body: await text(incoming),
    };
    const response = await handler(new Request(`http://127.0.0.1${incoming.url}`, init));
    outgoing.writeHead(response.status).end(await response.text());
  } catch (error) {
    console.error(String(error));
    outgoing.writeHead(500).end();
  }
});

server.listen(Number(process.env.PORT || 8789), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`);
});
