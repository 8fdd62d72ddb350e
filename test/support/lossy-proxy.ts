import { createServer, type ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { close, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";

/** Decides what becomes of the gateway's reply to the `nth` request, from 0, for one path. */
export type Fault = (response: ServerResponse, deliver: () => void, nth: number) => void;

/** Forwards every request to a local gateway, so only the replies at `path` are ever lost. */
export async function startLossyProxy(target: string, path: string, fault: Fault) {
  let count = 0;
  const server = createServer(async (request, response) => {
    const { method, url } = request;
    const { host, connection, "content-length": _, ...headers } = request.headers;
    const body = (await text(request)) || undefined;
    const nth = url === path ? count++ : undefined;
    try {
      const reply = await fetch(target + url, { method, headers: headers as HeadersInit, body });
      const said = await reply.text();
      const deliver = () => void response.writeHead(reply.status).end(said);
      if (nth === undefined) deliver();
      else fault(response, deliver, nth);
    } catch {
      response.destroy();
    }
  });
  return { url: loopbackUrl(await listen(server)), count: () => count, stop: () => close(server) };
}

export const loseFirst: Fault = (response, deliver, nth) => (nth ? deliver() : response.destroy());

/** The faults through which a guard must still run a free call, once. */
export function passingFaults(): [string, Fault][] {
  let backAt: number | undefined;
  return [
    ["takes 5.5 s every time", (_, deliver) => setTimeout(deliver, 5500)],
    [
      "is lost for 3.5 s",
      (response, deliver) => {
        backAt ??= Date.now() + 3500;
        if (Date.now() < backAt) response.destroy();
        else deliver();
      },
    ],
  ];
}

/** After the reply that parks a call, a proxy answers twice in the gateway's place. */
export const proxyPages: Fault = (response, deliver, nth) =>
  nth === 1 || nth === 2
    ? response.writeHead(nth === 1 ? 404 : 200).end("<h1>Down for maintenance</h1>")
    : deliver();
