import {
  BEARER_SUBPROTOCOL_PREFIX,
  type ReadyFrame,
  SUBPROTOCOL,
} from "../../src/core/protocol/frames.ts";
import { createFrameLog } from "./frame-log.ts";
import { chatPath } from "./request.ts";

export interface SocketOptions {
  token: string;
  /** Without one, the socket opens `/chat`. */
  agent?: string;
  threadId: string;
  after?: number;
}

export type ChatSocket = Awaited<ReturnType<typeof openSocket>>;

/** Opens a chat as a browser does. `frames` starts with `ready`; `pong` is `{type: "pong"}`. */
export async function openSocket(gateway: { url: string }, options: SocketOptions) {
  const url = new URL(chatPath(options.agent), gateway.url.replace(/^http/, "ws"));
  url.searchParams.set("threadId", options.threadId);
  if (options.after !== undefined) url.searchParams.set("after", String(options.after));

  const log = createFrameLog();
  const socket = new WebSocket(url, [SUBPROTOCOL, BEARER_SUBPROTOCOL_PREFIX + options.token]);
  socket.addEventListener("message", ({ data }) => {
    log.add(data === "pong" ? { type: "pong" } : JSON.parse(data));
  });
  const closed = new Promise<number>((resolve) => {
    socket.addEventListener("close", ({ code }) => {
      log.end(`the socket closed (${code})`);
      resolve(code);
    });
  });
  const ready: ReadyFrame = await log.next("ready");

  return {
    ready,
    frames: log.frames,
    next: log.next,
    /** Resolves to the close code. */
    closed,
    /** Text and bytes are sent as they are, anything else as JSON. */
    send(frame: object | string): void {
      const isRaw = typeof frame === "string" || frame instanceof Uint8Array;
      socket.send(isRaw ? (frame as string | Uint8Array<ArrayBuffer>) : JSON.stringify(frame));
    },
    close(): Promise<number> {
      socket.close(1000);
      return closed;
    },
  };
}
