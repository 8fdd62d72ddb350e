import { equal } from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { createServer, type ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import type { WorkerBuild } from "../../scripts/lib/worker-build.ts";
import { close, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { interleave, judge, median, millisecondsOf, report } from "../measure.ts";
import { openSocket } from "./client.ts";
import { inspect } from "./inspector.ts";
import { shopBundle, startFloor, startGateway, tokenOf } from "./stage.ts";

const FRAMES = 10_000;
const wordOf = (n: number): string => `word${n % 1000} `;

/** A backend whose message is a number of text frames. Each is a write of its own. */
async function startBackend(): Promise<AsyncDisposable & { url: string; finish(): void }> {
  let open: ServerResponse | undefined;
  const server = createServer(async (request, response) => {
    const { message } = (await json(request)) as { message: string };
    open = response.writeHead(200, { "Content-Type": "text/event-stream" });
    for (let n = 0; n < Number(message); n++) {
      response.write(`data: {"type":"text","text":"${wordOf(n)}"}\n\n`);
    }
  });
  return {
    url: loopbackUrl(await listen(server)),
    finish: () => open?.end('data: {"type":"done"}\n\n'),
    [Symbol.asyncDispose]: () => close(server),
  };
}

export async function benchRelay(build: WorkerBuild): Promise<void> {
  await using backend = await startBackend();
  await using floor = await startFloor(build, backend.url);
  const bundle = shopBundle(backend.url);

  /** `beforeTheEnd` runs when every text frame has come, and the stream is still open. */
  async function relay(
    url: string,
    frames: number,
    beforeTheEnd = async () => {},
  ): Promise<number> {
    const socket = await openSocket(`${url}/chat?threadId=t`, await tokenOf(randomUUID()));
    let heard = 0;
    const ms = await millisecondsOf(async () => {
      socket.send({ type: "message", text: String(frames) });
      await socket.until(({ type, text }) => {
        if (type === "text") equal(text, wordOf(heard++));
        return heard === frames;
      });
      await beforeTheEnd();
      backend.finish();
      await socket.until(({ type }) => type === "done");
    });
    socket.close();
    return (frames * 1000) / ms;
  }

  {
    await using gateway = await startGateway(build, { bundle });
    const samples = await interleave(
      { floor: () => relay(floor.url, FRAMES), Countersign: () => relay(gateway.url, FRAMES) },
      { rounds: 11 },
    );
    report(`Relaying ${FRAMES} text frames (frames a second)`, samples);
    judge(
      "share of the floor",
      median(samples.Countersign) / median(samples.floor),
      "at least",
      0.7,
    );
  }

  await using gateway = await startGateway(build, { bundle, inspectorPort: 0 });
  using inspector = await inspect(gateway);
  const heaps: number[] = [];
  for (const frames of [FRAMES, FRAMES, FRAMES * 10]) {
    await relay(gateway.url, frames, async () => void heaps.push(await inspector.liveBytes()));
  }
  const [, short = 0, long = 0] = heaps.map((bytes) => bytes / 2 ** 20);
  const what = `live heap, ${long.toFixed(1)} MiB after ten times the frames beside ${short.toFixed(1)}`;
  judge(what, long / short, "at most", 1.05);
}
