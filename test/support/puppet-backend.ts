import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { vi } from "vitest";

export interface BackendTurn {
  // biome-ignore lint/suspicious/noExplicitAny: tests read whatever the gateway sent
  body: any;
  headers: IncomingHttpHeaders;
  runToken: string;
  response: ServerResponse;
  /** Sends each as one server-sent event. Text goes as it is. */
  send(...events: (object | string)[]): void;
  /** Resolves when the gateway hangs up, or the response ends. */
  closed: Promise<unknown>;
}

/** A backend that does only what the test tells it to, one event at a time. */
export async function startPuppetBackend() {
  const turns: BackendTurn[] = [];
  const server = createServer(async (request, response) => {
    const body = await json(request).catch((error) => {
      // A test may end while a large body is still on its way.
      if (error.code !== "ECONNRESET") throw error;
    });
    if (body === undefined) return;
    turns.push({
      body,
      headers: request.headers,
      runToken: String(request.headers["countersign-run-token"]),
      response,
      closed: once(response, "close"),
      send(...events) {
        if (!response.headersSent) response.writeHead(200, { "Content-Type": "text/event-stream" });
        const data = events.map((e) => (typeof e === "string" ? e : JSON.stringify(e)));
        response.write(data.map((text) => `data: ${text}\n\n`).join(""));
      },
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/chat`,
    /** The next request that the gateway makes. */
    nextTurn: () => vi.waitUntil(() => turns.shift(), { timeout: 20_000, interval: 5 }),
    stop() {
      server.closeAllConnections();
      server.close();
    },
  };
}
