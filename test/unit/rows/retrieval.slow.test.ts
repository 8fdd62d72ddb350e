import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { createPolicy } from "countersign";
import { withScope } from "countersign/scope";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { embed } from "../../../examples/retrieval/embed.ts";
import { DEMO_FILES } from "../../../examples/retrieval/files.ts";
import { readFile, search } from "../../../examples/retrieval/knowledge.ts";
import { addFile, schemaSql } from "../../../examples/retrieval/store.ts";
import { openPostgres, SERVER_URL } from "./support.ts";

const { db, exec, close, role } = await openPostgres();
afterAll(close);

const events = [];
const policy = createPolicy(readFileSync("examples/retrieval/policy.yaml", "utf8"), {
  audit: (event) => events.push(event),
});
const knowledge = { db, policy, role };
const caller = (tenantId, principalId, ...roleIds) => ({ tenantId, principalId, roleIds });
const member = caller("acme", "user-1");
const filesIn = (rows) => [...new Set(rows.map((row) => row.file_id))].sort();

beforeAll(async () => {
  await exec(schemaSql(await policy.scope(member, "chunk"), role));
  for (const file of DEMO_FILES) await addFile(db, file);
});

test.each([
  ["a member", member, ["handbook.md"]],
  ["finance", caller("acme", "user-2", "finance"), ["budget.md", "handbook.md"]],
  ["a listed reader", caller("acme", "demo-auditor"), ["handbook.md", "inquiry.md"]],
  ["the owner", caller("acme", "demo-author"), ["budget.md", "handbook.md", "inquiry.md"]],
  [
    "the owner's namesake in another tenant",
    caller("globex", "demo-author", "finance"),
    ["guide.md"],
  ],
  ["a tenant with no files", caller("initech", "demo-author", "finance"), []],
])(
  "%s gets the same files from both searches, RLS alone and a read",
  async (_who, context, expected) => {
    for (const method of ["keyword", "vector"]) {
      expect(filesIn(await search(knowledge, context, method, "refund", 100))).toEqual(expected);
    }
    const scope = await policy.scope(context, "chunk");
    const unfiltered = await withScope(db, scope, (tx) => tx.query("SELECT file_id FROM chunks"), {
      role,
    });
    expect(filesIn(unfiltered.rows)).toEqual(expected);
    for (const { id, body } of DEMO_FILES) {
      expect(await readFile(knowledge, context, id)).toBe(expected.includes(id) ? body : undefined);
    }
  },
);

test("a denied file read is audited", async () => {
  events.length = 0;
  await readFile(knowledge, member, "budget.md");
  expect(events).toMatchObject([
    { tenantId: "acme", principalId: "user-1", code: "no_permission" },
  ]);
});

test("only a chunk's owner sees who else may read it", async () => {
  const best = async (id) =>
    (await search(knowledge, caller("acme", id), "keyword", "investigation"))[0];
  expect((await best("demo-author")).readers).toEqual(["demo-auditor"]);
  expect(await best("demo-auditor")).not.toHaveProperty("readers");
});

describe("when the nearest hundred chunks are somebody else's", () => {
  const query = "travel allowance";
  const context = caller("crowded", "user-1");
  const found = async (method) =>
    (await search(knowledge, context, method, query)).map(({ id }) => id);
  const OWN = ["mine#1", "mine#2", "mine#3"];

  beforeAll(async () => {
    const labels = { collection: "notes", sensitivity: 1, readers: [] };
    const near = Array.from({ length: 100 }, (_, at) => `${query} ${query} ${at}`).join("\n");
    const far = ["a b", "a b c d", "a b c d e f", "a b c d e f g h"].map(
      (rest) => `${query} ${rest}`,
    );
    await addFile(db, {
      ...labels,
      tenantId: "crowded",
      owner: "user-2",
      id: "colleague",
      body: near,
    });
    await addFile(db, { ...labels, tenantId: "rival", owner: "user-1", id: "rival", body: near });
    await addFile(db, {
      ...labels,
      tenantId: "crowded",
      owner: "user-1",
      id: "mine",
      body: far.join("\n"),
    });
  });

  const nearest = (on, limit) =>
    on.query(`SELECT file_id FROM chunks ORDER BY embedding <=> $1::vector LIMIT ${limit}`, [
      embed(query),
    ]);

  test("a user still gets their own top three", async () => {
    expect(filesIn((await nearest(db, 100)).rows)).not.toContain("mine");
    expect(await found("vector")).toEqual(OWN);
    expect(await found("keyword")).toEqual(OWN);
  });

  test("and with an HNSW index, under which a plain query comes back short", async () => {
    // The graph is built at random, so it is made dense enough to always find the true neighbours.
    // A table this small needs a push before the planner prefers the index.
    await exec(
      "CREATE INDEX ON chunks USING hnsw (embedding vector_cosine_ops) WITH (m = 100, ef_construction = 400); SET enable_sort = off",
    );
    onTestFinished(() => exec("RESET enable_sort"));
    const scope = await policy.scope(context, "chunk");
    expect((await withScope(db, scope, (tx) => nearest(tx, 3), { role })).rows).toEqual([]);
    expect(await found("vector")).toEqual(OWN);
  });
});

test("the example runs as its README says", async () => {
  const { stdout } = await promisify(execFile)(
    process.execPath,
    ["--conditions=countersign-source", "examples/retrieval/main.ts"],
    { env: { ...process.env, DATABASE_URL: SERVER_URL ?? "" } },
  );
  const [, asMember, asFinance, elsewhere] = stdout.split("\n\n");
  expect(asFinance).toContain("The refund budget is 40,000.");
  expect(asMember).toContain("handbook.md#1");
  expect(elsewhere).toContain("guide.md#1");
  expect(asMember + elsewhere).not.toMatch(/budget/);
});
