// Follows docs/start/getting-started.md, in a project that has the oldest release of each peer.
import { copyFile, cp, readFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { ROOT } from "../../scripts/lib/wrangler.ts";
import { launchBrowser, newPage } from "../../test/support/browser.ts";
import { type Started, startProcess } from "../../test/support/process.ts";
import { createProject, type Project } from "./project.ts";

const guide = await readFile(join(ROOT, "docs/start/getting-started.md"), "utf8");
const blocksIn = (language: string) =>
  Array.from(guide.matchAll(new RegExp(`^\`{3}${language}\n(.*?)^\`{3}$`, "gms")), ([, it]) => it);
const commands = blocksIn("sh").flatMap((block) => block.trim().split("\n"));

const OLDEST = Object.entries(manifest.peerDependencies).map(
  ([name, range]) => `${name}@${/\d+\.\d+\.\d+/.exec(range)}`,
);
const OLDEST_REACT = OLDEST.find((it) => it.startsWith("react@"));

let project: Project;
let dev: Started;

beforeAll(async () => {
  project = await createProject();
  await cp(join(import.meta.dirname, "agent"), project.folder, { recursive: true });
  const renderer = OLDEST_REACT.replace("react", "react-test-renderer");
  await project.run("npm", ["install", "--prefer-offline", "-E", ...OLDEST, renderer, "zod"]);
});

afterAll(async () => {
  // The whole group, as Ctrl-C does. A shell passes no signal on.
  if (dev?.child.exitCode === null) process.kill(-dev.child.pid, "SIGINT");
  await dev?.exited;
  await project?.remove();
});

/** Fails unless each line that the diff keeps or removes is in the file, in order. */
function patched(source: string, diff: string): string {
  const lines = source.split("\n");
  let at = 0;
  for (const line of diff.trimEnd().split("\n")) {
    const text = line.slice(1);
    if (line.startsWith("+")) {
      lines.splice(at++, 0, text);
      continue;
    }
    at = lines.indexOf(text, at);
    expect(at, line).not.toBe(-1);
    if (line.startsWith("-")) lines.splice(at, 1);
    else at++;
  }
  return lines.join("\n");
}

test("four commands and one edit lead to a call that is approved in the console", {
  timeout: 600_000,
}, async () => {
  expect([commands.length, blocksIn("diff").length]).toEqual([4, 1]);
  const [install, importTools, startDev, runAgent] = commands;
  const cwd = project.folder;
  const { PACKAGE_SOURCE: source } = process.env;
  await project.run("sh", ["-c", source ? install.replace(/\S+\.tgz/, source) : install]);
  await project.run("sh", ["-c", importTools]);
  dev = startProcess("sh", ["-c", startDev], { cwd, detached: true });
  const consoleUrl = await dev.printed(/in the console: (\S+)/);
  const agentFile = await readFile(join(cwd, "agent.js"), "utf8");
  await project.write("agent.js", patched(agentFile, blocksIn("diff")[0]));
  const agent = project.run("sh", ["-c", runAgent]);

  const browser = await launchBrowser();
  try {
    const page = await newPage(browser);
    await page.goto(consoleUrl);
    await page.getByRole("button", { name: "Sign in with a demo account" }).click();
    await page.getByRole("link", { name: "demo-user" }).click();
    await page.getByRole("button", { name: "Allow", exact: true }).click();
    expect(await agent).toContain('{"refunded":240}');
  } finally {
    await browser.close();
  }
});

test("each adapter, and useApprovals, work with the oldest peer that the manifest allows", async () => {
  await copyFile(join(import.meta.dirname, "oldest-peers.js"), join(project.folder, "peers.js"));
  const envFile = await dev.printed(/They are in (\S+)/);
  const told = JSON.parse(
    await project.run(process.execPath, [`--env-file=${envFile}`, "peers.js"]),
  );
  const outcomes = ['{"refunded":240}', expect.stringContaining("a person denied this call")];
  expect(told).toEqual({
    ai: outcomes,
    "@langchain/core": outcomes,
    "@openai/agents-core": outcomes,
  });
});
