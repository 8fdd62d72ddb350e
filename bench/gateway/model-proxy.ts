import { spawn } from "node:child_process";
import { once } from "node:events";
import { Agent, createServer, request } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { WorkerBuild } from "../../scripts/lib/worker-build.ts";
import { close, freePort, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { renderChat, toEventTexts } from "../../test/support/model/wire.ts";
import { interleave, judge, median, report, shown } from "../measure.ts";
import { createKey, shopBundle, startFloor, startGateway } from "./stage.ts";

/** The scripted model writes six characters a token. */
const TOKEN = "token ";
const LONG_REPLY_TOKENS = 5000;
const TURNS = 10;

const TOOLS = Array.from({ length: 12 }, (_, n) => ({
  type: "function",
  function: {
    name: `tool_${n}`,
    description: "What the tool does, and when to use it. ".repeat(10),
    parameters: { type: "object", properties: { id: { type: "string" } } },
  },
}));

/** Each event is a write of its own. The request's `max_tokens` says how many there are. */
async function startProvider(): Promise<AsyncDisposable & { url: string }> {
  const replies = new Map<number, string[]>();
  const server = createServer(async (incoming, response) => {
    const { max_tokens: tokens } = (await json(incoming)) as { max_tokens: number };
    const events =
      replies.get(tokens) ??
      toEventTexts("chat", renderChat({ text: TOKEN.repeat(tokens) }, "1").events);
    replies.set(tokens, events);
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    for (const [n, event] of events.entries()) {
      response.write(event);
      // The first event has no text. No model is done the instant after its first token.
      if (n > 0) await (n === 1 ? sleep(5) : nextTurn());
    }
    response.end();
  });
  return {
    url: `${loopbackUrl(await listen(server))}/v1`,
    [Symbol.asyncDispose]: () => close(server),
  };
}

/** With the newest `@hono/node-server` it fails on every stream, so `package.json` holds that back. */
async function startPortkey(): Promise<AsyncDisposable & { url: string }> {
  const port = await freePort();
  const program = join(
    import.meta.dirname,
    "../node_modules/@portkey-ai/gateway/build/start-server.js",
  );
  const preload = join(import.meta.dirname, "loopback-only.js");
  const child = spawn(
    process.execPath,
    ["--import", preload, program, `--port=${port}`, "--headless"],
    {
      stdio: "ignore",
    },
  );
  const url = loopbackUrl(port);
  for (let tries = 0; tries < 100 && !(await fetch(url).catch(() => false)); tries++)
    await sleep(100);
  return {
    url,
    async [Symbol.asyncDispose]() {
      if (child.kill()) await once(child, "exit");
    },
  };
}

interface Route {
  url: string;
  headers: Record<string, string>;
}

const agent = new Agent({ keepAlive: true });

/** Parses each event, as any client must. */
function stream(
  { url, headers }: Route,
  body: string,
  tokens: number,
): Promise<{ firstMs: number; perSecond: number }> {
  return new Promise((resolve, reject) => {
    const sentAt = performance.now();
    const options = {
      method: "POST",
      agent,
      headers: { "Content-Type": "application/json", ...headers },
    };
    const sent = request(`${url}/chat/completions`, options, (response) => {
      let [rest, text, firstAt] = ["", "", 0];
      response.setEncoding("utf8").on("data", (piece) => {
        const events = (rest + piece).split("\n\n");
        rest = events.pop() ?? "";
        for (const event of events.filter((it) => it.startsWith("data: {"))) {
          text += JSON.parse(event.slice("data: ".length)).choices[0]?.delta.content ?? "";
        }
        if (text !== "") firstAt ||= performance.now();
      });
      response.on("end", () => {
        if (text !== TOKEN.repeat(tokens)) reject(new Error(`${url} answered wrongly: ${rest}`));
        resolve({
          firstMs: firstAt - sentAt,
          perSecond: (tokens * 1000) / (performance.now() - sentAt),
        });
      });
    });
    sent.on("error", reject).end(body);
  });
}

function bodyOf(turns: number, tokens: number): string {
  const messages = [{ role: "system", content: "How the agent should behave. ".repeat(500) }];
  for (let turn = 0; turn <= turns; turn++) {
    messages.push({ role: "user", content: `Question ${turn}. `.repeat(20) });
    if (turn < turns) messages.push({ role: "assistant", content: TOKEN });
  }
  return JSON.stringify({
    model: "scripted",
    stream: true,
    max_tokens: tokens,
    tools: TOOLS,
    messages,
  });
}

export async function benchModelProxy(build: WorkerBuild): Promise<void> {
  await using provider = await startProvider();
  await using portkey = await startPortkey();
  await using floor = await startFloor(build, provider.url);
  const model = { openai: { url: provider.url, key: { secret: "BACKEND_KEY" } } };
  const tools = [{ name: "any", match: "tool_*", effect: "external-write" }];
  await using gateway = await startGateway(build, {
    bundle: shopBundle(undefined, { model, tools }),
  });

  const url = `${gateway.url}/v1/agents/assistant/openai`;
  const key = { Authorization: `Bearer ${await createKey(gateway)}` };
  const routes = {
    "the provider itself": { url: provider.url, headers: {} },
    "a Worker that only pipes": { url: floor.url, headers: {} },
    floor: { url: floor.url, headers: key },
    Portkey: {
      url: `${portkey.url}/v1`,
      headers: { ...key, "x-portkey-provider": "openai", "x-portkey-custom-host": provider.url },
    },
    Countersign: { url, headers: { ...key, "Countersign-Thread": "named" } },
    "Countersign, with no thread named": { url, headers: key },
  };
  const each = (
    measure: (route: Route) => Promise<number>,
  ): Record<keyof typeof routes, () => Promise<number>> =>
    Object.fromEntries(
      Object.entries(routes).map(([name, route]) => [
        name,
        () => sleep(5).then(() => measure(route)),
      ]),
    ) as Record<keyof typeof routes, () => Promise<number>>;

  // The gateway has given each reply of the history, so it has them all to look up.
  for (const route of Object.values(routes)) {
    for (let turn = 0; turn < TURNS; turn++) await stream(route, bodyOf(turn, 1), 1);
  }
  const short = bodyOf(TURNS, 3);
  const first = await interleave(
    each(async (route) => (await stream(route, short, 3)).firstMs),
    { rounds: 300, warmUps: 300 },
  );
  report(`The first token, in turn ${TURNS + 1} of ${shown(short.length / 1024)} KiB (ms)`, first);
  const delayOf = (name: keyof typeof routes): number =>
    median(first[name]) - median(first["the provider itself"]);
  judge("the delay beside the floor's", delayOf("Countersign") / delayOf("floor"), "at most", 2);

  const long = bodyOf(TURNS, LONG_REPLY_TOKENS);
  const rates = await interleave(
    each(async (route) => (await stream(route, long, LONG_REPLY_TOKENS)).perSecond),
    { rounds: 15 },
  );
  report(`A reply of ${shown(LONG_REPLY_TOKENS)} tokens (tokens a second)`, rates);
  judge("beside the floor", median(rates.Countersign) / median(rates.floor), "at least", 0.7);
}
