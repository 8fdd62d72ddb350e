import { once } from "node:events";
import type { Server as HttpServer } from "node:http";
import { type AddressInfo, createServer, type Server } from "node:net";

export const LOOPBACK = "127.0.0.1";

export function loopbackUrl(port: number): string {
  return `http://${LOOPBACK}:${port}`;
}

/** Resolves to the port taken: a free one when `port` is 0. */
export async function listen(server: Server, port = 0): Promise<number> {
  await once(server.listen(port, LOOPBACK), "listening");
  return (server.address() as AddressInfo).port;
}

export async function close(server: HttpServer): Promise<void> {
  const closed = once(server.close(), "close");
  server.closeAllConnections();
  await closed;
}

/** Takes the port and gives it back, for a child process to use. Rejects if it cannot be had. */
export async function freePort(port = 0): Promise<number> {
  const probe = createServer();
  const taken = await listen(probe, port);
  await once(probe.close(), "close");
  return taken;
}
