import { connect, createServer, type Socket } from "node:net";
import { LOOPBACK, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";

/** A TCP relay in front of a local server, which a test can break as networks break. */
export async function startFlakyLine(targetUrl: string) {
  const sockets = new Set<Socket>();
  const webSockets = new Set<Socket>();
  const replies = new Set<Socket>();
  let target = targetUrl;
  let isUp = true;

  const server = createServer((near) => {
    if (!isUp) return void near.destroy();
    const far = connect(Number(new URL(target).port), LOOPBACK);
    near.on("data", (bytes) => {
      if (!/^upgrade: websocket/im.test(bytes.toString())) return;
      webSockets.add(near).add(far);
      replies.add(far);
    });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ] as const) {
      sockets.add(from);
      from.on("error", () => {}).on("close", () => to.destroy());
      from.pipe(to);
    }
  });

  function cut(): void {
    isUp = false;
    for (const socket of sockets) socket.destroy();
  }

  return {
    url: loopbackUrl(await listen(server)),
    cut,
    mend(url = target): void {
      target = url;
      isUp = true;
    },
    /** The WebSockets that are open now stay open, and carry nothing. */
    deaden(): void {
      for (const socket of webSockets) socket.unpipe();
    },
    /** The WebSockets that are open now still reach the server, but nothing comes back. */
    loseReplies(): void {
      for (const socket of replies) socket.unpipe().resume();
    },
    stop(): void {
      cut();
      server.close();
    },
  };
}
