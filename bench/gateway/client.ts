// Lighter than `fetch`, so that on a small machine the load's own cost hides less.
import { Agent, request } from "node:http";
import { text } from "node:stream/consumers";
import WebSocket from "ws";

// biome-ignore lint/suspicious/noExplicitAny: the benchmark checks each reply that it relies on
export type Reply = any;

const agent = new Agent({ keepAlive: true });

export function exchange(
  method: string,
  url: string,
  token: string,
  body: string | Buffer,
  more = {},
): Promise<{ status: number; text: string }> {
  const headers = {
    Authorization: `Bearer ${token}`,
    "Content-Length": Buffer.byteLength(body),
    ...more,
  };
  return new Promise((resolve, reject) => {
    const sent = request(url, { method, headers, agent }, async (response) => {
      resolve({ status: response.statusCode ?? 500, text: await text(response) });
    });
    sent.on("error", reject).end(body);
  });
}

/** Sends and reads JSON, and throws unless the request succeeds. */
export async function send(
  method: string,
  url: string,
  token: string,
  body: object,
  more = {},
): Promise<Reply> {
  const reply = await exchange(method, url, token, JSON.stringify(body), more);
  if (reply.status < 300) return reply.text && JSON.parse(reply.text);
  throw new Error(`${method} ${url} answered ${reply.status}: ${reply.text}`);
}

export interface Socket {
  send(frame: object): void;
  /** Resolves with the first frame from now on that `fits`. */
  until(fits: (frame: Reply) => boolean): Promise<Reply>;
  close(): void;
}

export async function openSocket(url: string, token: string): Promise<Socket> {
  const headers = { Authorization: `Bearer ${token}` };
  const socket = new WebSocket(url, { headers, perMessageDeflate: false });
  await new Promise((resolve, reject) => socket.on("open", resolve).on("error", reject));
  return {
    send: (frame) => socket.send(JSON.stringify(frame)),
    until: (fits) =>
      new Promise((resolve, reject) => {
        socket.on("message", function listen(data) {
          const frame = JSON.parse(String(data));
          if (frame.type === "error") reject(new Error(String(data)));
          if (!fits(frame)) return;
          socket.off("message", listen);
          resolve(frame);
        });
      }),
    close: () => socket.terminate(),
  };
}
