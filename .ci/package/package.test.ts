import { existsSync } from "node:fs";
import { copyFile, cp, mkdir, readFile, symlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { ROOT } from "../../scripts/lib/wrangler.ts";
import { createSecret } from "../../src/cli/dev/keys.ts";
import { freePort, LOOPBACK, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { firstReply, startService } from "../../src/cli/dev/processes.ts";
import { runProgram } from "../../test/support/cli.ts";
import { startIssuer } from "../../test/support/issuer.ts";
import { installProject, type Project } from "./project.ts";

const WORKER = "countersign/worker";
const LIBRARIES = Object.keys(manifest.exports)
  .map((path) => `countersign${path.slice(1)}`)
  .filter((name) => name !== WORKER && !name.endsWith(".json"));
const FRAMEWORKS = Object.keys(manifest.peerDependencies);

/** The frameworks that each adapter may load. Every other export must load with none. */
const ADAPTERS: Record<string, RegExp> = {
  "countersign/ai-sdk": /^ai$/,
  "countersign/langchain": /^(langchain|@langchain\/.+)$/,
  "countersign/openai-agents": /^@openai\/agents/,
  "countersign/react": /^(react|ai|@ai-sdk\/react)$/,
};

let project: Project;
beforeAll(async () => {
  project = await installProject();
});
afterAll(() => project?.remove());

test("init keeps the source of the package, in a new folder too", async () => {
  const { dependencies } = await project.readJson("package.json");
  expect(dependencies.countersign).toMatch(/^(file:.*\.tgz|git\+)/);
  await project.npx(["countersign", "init", "gateway"]);
  expect((await project.readJson("gateway/package.json")).dependencies.countersign).toBe(
    dependencies.countersign.replace(/^file:/, "file:../"),
  );
});

test("the package holds every file that its manifest names", () => {
  // That condition is for this repository's own tests. No user's tool sets it.
  const exported = Object.values(manifest.exports).flatMap((target) =>
    typeof target === "string"
      ? [target]
      : Object.entries(target).flatMap(([on, path]) => (on === "countersign-source" ? [] : path)),
  );
  const named = [...exported, ...Object.values(manifest.bin), ...manifest.files];
  const installed = join(project.folder, "node_modules/countersign");
  expect(named.filter((path) => !existsSync(join(installed, path)))).toEqual([]);
});

test("installing it installs no framework", () => {
  const isInstalled = (name: string) => existsSync(join(project.folder, "node_modules", name));
  expect(FRAMEWORKS.filter(isInstalled)).toEqual([]);
});

test.each(LIBRARIES)("%s needs no framework but its own", async (name) => {
  const args = ["--input-type=module", "--eval", `import "${name}"`];
  const { code, stderr } = await runProgram(process.execPath, args, { cwd: project.folder });
  const missing = /Cannot find package '([^']+)'/.exec(stderr)?.[1] ?? "";
  expect(code === 0 || ADAPTERS[name]?.test(missing), stderr).toBe(true);
});

test("wrangler can build the project for a deploy", async () => {
  const printed = await project.npx(["wrangler", "deploy", "--dry-run"]);
  expect(printed).toContain("env.CONVERSATIONS (Conversation)");
});

test("the project's gateway serves the console, takes the bundle, passes doctor and holds a call", async () => {
  const issuer = await startIssuer();
  onTestFinished(issuer.stop);
  const settings: Record<string, string> = {
    AUTH_ISSUERS: `'${JSON.stringify([issuer.settings])}'`,
    ADMIN_TOKEN: createSecret(),
    RUN_TOKEN_SECRET: createSecret(),
    BACKEND_KEY: createSecret(),
  };
  const example = await readFile(join(project.folder, ".dev.vars.example"), "utf8");
  const filledIn = example.replace(/^(\w+)=$/gm, (line, name) => line + settings[name]);
  await project.write(".dev.vars", filledIn);
  await project.npx(["wrangler", "d1", "migrations", "apply", "DB", "--local"]);

  const port = await freePort();
  const gateway = startService({
    name: "the project's gateway",
    args: [
      join(project.folder, "node_modules/wrangler/wrangler-dist/cli.js"),
      ...["dev", "--cwd", project.folder, "--log-level", "warn"],
      ...["--ip", LOOPBACK, "--port", String(port), "--inspector-port", "0"],
    ],
    env: { WRANGLER_REGISTRY_PATH: join(project.folder, ".wrangler/registry") },
  });
  onTestFinished(gateway.stop);
  const env = {
    COUNTERSIGN_URL: loopbackUrl(port),
    COUNTERSIGN_TOKEN: settings.ADMIN_TOKEN,
    COUNTERSIGN_BACKEND_KEY: settings.BACKEND_KEY,
    USER_TOKEN: await issuer.token(),
  };
  await firstReply(gateway, `${env.COUNTERSIGN_URL}/health`);

  const page = await fetch(`${env.COUNTERSIGN_URL}/console/`);
  expect(page.headers.get("content-security-policy")).toContain("script-src 'self'");
  const script = (await page.text()).match(/<script[^>]* src="([^"]+)"/)?.[1];
  expect((await fetch(env.COUNTERSIGN_URL + script)).status).toBe(200);

  expect(await project.npx(["countersign", "publish"], { env })).toContain("as version 1");
  expect(await project.npx(["countersign", "doctor"], { env })).toContain("is ready");
  await copyFile(join(import.meta.dirname, "held-call.js"), join(project.folder, "held-call.js"));
  const events = JSON.parse(await project.run(process.execPath, ["held-call.js"], { env }));
  expect(events).toEqual(["refunded 5", "asked about 240", "refunded 240"]);
});

test("with the frameworks installed, every export loads and its types compile", async () => {
  // A copy one folder down, so that the project itself stays free of frameworks.
  const cwd = join(project.folder, "typed");
  const modules = (folder: string, name: string) => join(folder, "node_modules", name);
  await cp(modules(project.folder, "countersign"), modules(cwd, "countersign"), {
    recursive: true,
  });
  for (const name of [...FRAMEWORKS, "@types/node", "@types/react", "@cloudflare/workers-types"]) {
    await mkdir(dirname(modules(cwd, name)), { recursive: true });
    await symlink(modules(ROOT, name), modules(cwd, name));
  }
  const importsOf = (names: string[]) =>
    names.map((name, index) => `export * as export${index} from "${name}";\n`).join("");
  await project.run(process.execPath, ["--input-type=module", "-e", importsOf(LIBRARIES)], { cwd });

  // If the types were lost and became `any`, the expected error would be missing.
  const misuse = "// @ts-expect-error\n(await import('countersign/guard')).attach({ agent: 1 });\n";
  await project.write("typed/app.mts", importsOf(LIBRARIES) + misuse);
  await project.write("typed/worker.mts", importsOf([WORKER]));
  const programs = [
    ["app.mts", "--types", "node", "--lib", "es2022,dom"],
    ["worker.mts", "--types", "@cloudflare/workers-types", "--lib", "es2022"],
  ];
  const resolutions = [
    ["--module", "nodenext"],
    ["--module", "esnext", "--moduleResolution", "bundler"],
  ];
  const tsc = [modules(ROOT, "typescript/bin/tsc"), "--noEmit", "--strict", "--listFiles"];
  for (const args of programs.flatMap((program) => resolutions.map((r) => [...program, ...r]))) {
    const options = [...tsc, ...args, "--skipLibCheck", "false"];
    const { stdout } = await runProgram(process.execPath, options, { cwd });
    expect(stdout).toMatch(/countersign\/dist\/.*\.d\.ts$/m);
    // Some libraries' own declarations fail without skipLibCheck. Ours may not.
    const ours = /^(?:node_modules\/countersign\/dist\/.*|\w+\.mts.*|)error TS.*/gm;
    expect(stdout.match(ours) ?? [], args.join(" ")).toEqual([]);
  }
});
