import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { expect, test } from "vitest";
import { Log } from "../../src/server/conversation/log.ts";

test("a streamed reply costs a few rows, and is replayed frame for frame", async () => {
  await runInDurableObject(env.CONVERSATIONS.getByName("log"), (_, { storage }) => {
    const bodies = Array.from({ length: 600 }, (_, index) =>
      index % 2
        ? { type: "text", text: `${index}` }
        : { type: "chunk", chunk: { type: "reasoning-delta", id: "r", delta: `${index}` } },
    );
    const entries = [...bodies, { type: "done", text: "" }].map((body, index) => ({
      body,
      seq: index + 1,
      runId: "run",
      iteration: 1,
      sent: true,
    }));
    const log = new Log(storage, false);
    for (const entry of entries) log.append(entry, 0);

    expect(storage.sql.exec("SELECT count(*) AS count FROM log").one().count).toBe(4);
    expect([...new Log(storage, false).after(100)]).toEqual(entries.slice(100));
  });
});
