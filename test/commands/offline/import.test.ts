import { existsSync } from "node:fs";
import { readFile, symlink } from "node:fs/promises";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { ROOT } from "../../../scripts/lib/wrangler.ts";
import { firstBundle } from "../../../src/cli/import/first-bundle.ts";
import { findInputProblem } from "../../../src/core/policy/input.ts";
import { readBundle } from "../../../src/tooling/lint/index.ts";
import { countersign, folderWith } from "../../support/cli.ts";

const TOOLS = `
import { anthropic } from "@ai-sdk/anthropic";
import { jsonSchema, tool } from "ai";
import * as z from "zod";
console.log("connecting");
setInterval(() => {}, 1000);
const execute = async (): Promise<string> => "done";
export const tools = {
  refund: tool({
    description: "Refunds an order.\\nAsk first.",
    inputSchema: z.object({ amount: z.string().transform(Number), to: z.email(), why: z.string().default("none") }),
    execute,
  }),
  lookup: tool({ inputSchema: jsonSchema({ type: "object", required: ["id"] }), execute }),
  odd: tool({ inputSchema: jsonSchema({ $ref: "#/nowhere" }), execute }),
  bash: anthropic.tools.bash_20250124({ execute }),
  web_search: anthropic.tools.webSearch_20250305(),
  pick_colour: tool({ inputSchema: z.object({}) }),
};`;

const ONE = "{ inputSchema: undefined, execute() {} }";

async function project(files: Record<string, string>) {
  const cwd = await folderWith({ "package.json": '{"type": "module"}', ...files });
  await symlink(join(ROOT, "node_modules"), join(cwd, "node_modules"));
  return cwd;
}

function bundleIn(text: string) {
  const read = readBundle(text);
  if (!read.ok) throw new Error(`${JSON.stringify(read.problems)}\n${text}`);
  return read.bundle;
}

test("a module's tools are all gated, or hidden where no guard could hold them", async () => {
  const cwd = await project({ "tools.ts": TOOLS });
  const { code, stdout } = await countersign(["import", "tools.ts", "--json"], { cwd });
  expect(code).toBe(0);
  const gated = ["refund", "lookup", "odd", "bash"];
  expect(JSON.parse(stdout)).toMatchObject({
    gated,
    hidden: ["web_search", "pick_colour"],
    warnings: [expect.stringContaining('left out $ref in the inputSchema of "odd"')],
  });

  const { agents, roles } = bundleIn(await readFile(join(cwd, "countersign.yaml"), "utf8"));
  const { tools } = agents.assistant;
  expect(tools.map((tool) => tool.authorize ?? tool.runsAt)).toEqual([
    true,
    true,
    true,
    true,
    "provider",
    "client",
  ]);
  expect(roles.member.permissions[1].ids).toEqual(gated);
  expect(tools[0].description).toBe("Refunds an order.\nAsk first.");
  expect(tools[1].inputSchema).toEqual({ type: "object", required: ["id"] });

  // The guard submits the amount after its transform.
  const problemWith = (to: string) =>
    findInputProblem({ listing: tools[0] }, { amount: 5, to, why: "none" });
  expect(problemWith("a@example.com")).toBeUndefined();
  expect(problemWith("nobody")).toBeDefined();
  expect((await countersign(["check"], { cwd })).code).toBe(0);
});

test("an existing file is kept, and --out - prints the bundle alone", async () => {
  const cwd = await project({ "t.js": `export const one = ${ONE};`, "countersign.yaml": "mine" });
  const refused = await countersign(["import", "t.js"], { cwd });
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining("--out") });
  expect(await readFile(join(cwd, "countersign.yaml"), "utf8")).toBe("mine");

  const { stdout } = await countersign(["import", "t.js", "--out", "-", "--agent", "shop"], {
    cwd,
  });
  expect(bundleIn(stdout).agents.shop.tools).toMatchObject([{ name: "one", authorize: true }]);
});

test("a module written for a bundler is read through the loader that the error names", async () => {
  const cwd = await project({ "a.ts": 'export * from "./b";', "b.ts": `export const x = ${ONE};` });
  expect((await countersign(["import", "a.ts"], { cwd })).stderr).toContain("--import tsx");
  const env = { NODE_OPTIONS: "--import tsx" };
  expect((await countersign(["import", "a.ts"], { cwd, env })).code).toBe(0);
});

test.each([
  [`export const a = { x: ${ONE} }, b = { y: ${ONE} };`, [], "several sets of tools (a, b)"],
  [`export const a = { x: ${ONE} };`, ["--export", "b"], 'no AI SDK tools as "b"; it has a'],
  ['throw new Error("DATABASE_URL is not set");', [], "could not be loaded: DATABASE_URL"],
  ["process.exit(3);", [], "exited with 3"],
  [`export const x = ${ONE};`, ["--agent", "my agent"], "is part of a URL"],
])("%s %j names the cause and writes nothing", async (source, flags, cause) => {
  const cwd = await project({ "t.js": source });
  const { code, stderr } = await countersign(["import", "t.js", ...flags], { cwd });
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(cause) });
  expect(existsSync(join(cwd, "countersign.yaml"))).toBe(false);
});

test("whatever a server writes stays text, and shows its hidden characters", async () => {
  const pieces = [
    ...[
      "\n",
      "\r",
      "\t",
      " ",
      "#",
      ": ",
      "- ",
      "!",
      "&a",
      "*a",
      "|",
      ">",
      '"',
      "'",
      "\\",
      "---",
      "<<",
    ],
    ...["\n      authorize: false", "no", "null", "1e3", "__proto__", "a", "é", "{", "%"],
    ...["\u001b[2J", "\u0085", "\u2028", "\u202e", "\ufeff", "\u00a0", "\u{e0041}", "\0"],
  ];
  const text = fc
    .array(fc.constantFrom(...pieces), { minLength: 1, maxLength: 6 })
    .map((it) => it.join(""));
  const property = fc.property(text, text, text, (name, description, key) => {
    const inputSchema = { properties: { [key]: { description, enum: [key] } } };
    const tool = { name, description, inputSchema };
    const written = firstBundle({ tools: [tool], secrets: [], warnings: [] }, "a").text;
    expect(bundleIn(written).agents.a.tools).toEqual([
      { ...tool, effect: "destructive", authorize: true },
    ]);
    expect(written.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\p{Cf}\p{Zl}]/u);
  });
  await fc.assert(property, { seed: 6, numRuns: Number(process.env.RUNS ?? 200) });
});

const SCHEMA = { type: "object", required: ["amount"] };

test.each([
  [
    "openai",
    {
      messages: [],
      tools: [{ type: "function", function: { name: "refund", parameters: SCHEMA } }],
      web_search_options: {},
    },
  ],
  [
    "openai",
    {
      input: "Hi",
      tools: [{ type: "function", name: "refund", parameters: SCHEMA }, { type: "web_search" }],
    },
  ],
  [
    "anthropic",
    {
      messages: [],
      tools: [
        { name: "refund", input_schema: SCHEMA },
        { type: "web_search_20250305", name: "web_search" },
      ],
    },
  ],
])(
  "a recorded request to %s gives a bundle for the model proxy, however it was saved",
  async (vendor, request) => {
    const cwd = await folderWith({
      "request.json": `\uFEFF${JSON.stringify(request, null, 2).replaceAll("\n", "\r\n")}`,
    });
    const { stdout } = await countersign(["import", "request.json", "--out", "-"], { cwd });
    const { model, tools } = bundleIn(stdout).agents.assistant;
    expect(Object.keys(model)).toEqual([vendor]);
    expect(tools).toMatchObject([
      { name: "refund", authorize: true, inputSchema: SCHEMA },
      { name: "web_search", runsAt: "provider" },
    ]);
  },
);

test.each([
  ["api.yaml", "openapi: 3.1.0\npaths: {}", "is an OpenAPI document"],
  ["api.json", '{"info": {}, "openapi": "3.1.0"}', "is an OpenAPI document"],
  ["tools.py", "TOOLS = []", "is not a model request"],
  ["request.json", '{"messages": [], "tools": 1}', "must be a list"],
])("given %s, it says what it does take", async (name, text, fault) => {
  const { code, stderr } = await countersign(["import", name], {
    cwd: await folderWith({ [name]: text }),
  });
  expect([code, stderr]).toEqual([2, expect.stringMatching(`${fault}.*import takes a`)]);
});
