import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { APIS, newKey, newProgram, vendorOf } from "../support/model/programs.ts";
import { refund, useModelShop } from "../support/model/shop.ts";
import { send } from "../support/request.ts";

const shop = useModelShop();
const PATHS = { chat: "/chat/completions", responses: "/responses", messages: "/v1/messages" };
const MiB = 1024 * 1024;
const SLOW = { timeout: 180_000 };

test.each(APIS)(
  "%s: however a stream is cut, the program sees only released calls",
  SLOW,
  async (api) => {
    const key = await newKey(shop.gateway);
    const calls = [
      refund(5, { id: "free_call" }),
      { name: "delete_customer", id: "hidden_call", input: { secret: "é" } },
    ];
    const cuts = fc.array(fc.nat(9999), { maxLength: 6 });
    const endings = fc.constantFrom("whole", "ended", "reset");
    const seen = { released: 0, broken: 0 };

    const property = fc.asyncProperty(cuts, fc.nat(9999), endings, async (pauses, cut, ending) => {
      async function write(response, { texts }) {
        const bytes = Buffer.from(texts.join(""));
        const end = ending === "whole" ? bytes.length : cut % bytes.length;
        let sent = 0;
        for (const at of [...pauses.map((it) => it % (end + 1)).sort((a, b) => a - b), end]) {
          response.write(bytes.subarray(sent, at));
          sent = at;
          await sleep(1);
        }
        if (ending === "reset") response.destroy();
        else response.end();
      }
      const script = shop.script([
        { thinking: "Hm €.", text: "Prüfe 🙂 das.", calls, send: write },
      ]);
      const { settings } = newProgram(key, { api, stream: true }, script);
      const history = {
        [api === "responses" ? "input" : "messages"]: [{ role: "user", content: "Go." }],
      };
      const response = await send("POST", key.baseUrl(vendorOf(api)) + PATHS[api], {
        token: key.key,
        body: { ...settings, ...history, stream: true },
      });
      const text = await response.text();

      expect(text).not.toMatch(/hidden_call|delete_customer|secret|\uFFFD/);
      const isReleased = /free_call|refund_order|amount/.test(text);
      expect(/"error":\s*{/.test(text)).toBe(!isReleased);
      if (ending === "whole") expect(isReleased).toBe(true);
      seen[isReleased ? "released" : "broken"]++;
    });
    await fc.assert(property, { seed: 15, numRuns: 120 });

    expect(Math.min(seen.released, seen.broken)).toBeGreaterThan(30);
    await expect
      .poll(
        async () =>
          (await shop.gateway.audit(key.tenant, { kind: "allowed_write", limit: 1000 })).length,
      )
      .toBe(seen.released);
  },
);

/** The gateway runs with a heap of 128 MB here, and dies past it. */
test.each([
  ["images", () => Array(6).fill({ type: "image_url", image_url: { url: "A".repeat(5.3 * MiB) } })],
  ["one text that is not Latin-1", () => [{ type: "text", text: '€"'.padEnd(31.9 * MiB, "x") }]],
  ["short texts", () => Array(30_000).fill({ type: "text", text: "€".padEnd(1080, "x") })],
])(
  "six requests of 32 MiB of %s at once each take two rounds, intact",
  SLOW,
  async (_, partsOf) => {
    const content = partsOf();
    const replies = Array.from({ length: 6 }, async () => {
      const steps = [{ calls: [{ name: "delete_customer" }] }, { text: "Seen." }];
      // One that finds no room within 30 s gets 429, which the vendors' clients retry by default.
      const way = { api: "chat", stream: true };
      const { program, script } = await shop.start(way, steps, { maxRetries: 4 });
      const { text } = await program.say(content);
      const isIntact =
        JSON.stringify(script.last.body.messages[0].content) === JSON.stringify(content);
      script.requests.length = 0;
      return [text, isIntact];
    });
    expect(await Promise.all(replies)).toEqual(Array(6).fill(["Seen.", true]));
  },
);

test("in a large request, long results and arguments are read as in a small one", async () => {
  const call = { name: "find_customer", input: { note: "n".repeat(5000) }, id: "i".repeat(900) };
  const steps = [
    { text: "t".repeat(3000), calls: [call, { name: "delete_customer" }] },
    { text: "Done." },
  ];
  const way = { api: "messages", stream: false };
  const { program, script } = await shop.start(way, steps, { tools: ["find_customer"] });
  const bio = "b".repeat(2 * MiB);
  program.outputOf = () => JSON.stringify({ bio, card: "4242" });
  await program.say("u".repeat(3000));
  expect(script.results()).toEqual([{ bio }, { authorized: false, reason: expect.any(String) }]);
});

test("a request past a limit is refused, and the provider is not asked", async () => {
  const { program, script } = await shop.start({ api: "messages", stream: true }, []);
  for (const [content, limit] of [
    ["x".repeat(32 * MiB), "limit of 32 MiB"],
    [Array(30_000).fill({ type: "text", text: "x".repeat(400) }), "limit of 8 MiB"],
  ]) {
    program.history = [];
    const refusal = { status: 413, message: expect.stringContaining(limit) };
    await expect(program.say(content)).rejects.toMatchObject(refusal);
  }
  expect(script.requests).toEqual([]);
});
