// Real coding agents, with nothing changed but a base URL and a key.
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { close, LOOPBACK, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { startGateway } from "../../test/support/gateway.ts";
import { newKey } from "../../test/support/model/programs.ts";
import { startProvider } from "../../test/support/model/provider.ts";
import { startProcess } from "../../test/support/process.ts";

const PROMPT = "Make the two files.";
/** The programs' HTTP proxy. It refuses everything, so that they reach nothing but the gateway. */
const nowhere = createServer((_, response) => response.writeHead(403).end());

let gateway;
let provider;
let proxyUrl: string;
beforeAll(async () => {
  proxyUrl = loopbackUrl(await listen(nowhere));
  provider = await startProvider();
  const shells = ["bash", "exec", "exec_command"];
  const assistant = {
    model: provider.settings,
    tools: [
      ...shells.map((name) => ({ name, effect: "destructive", authorize: true })),
      { name: "read", effect: "read" },
    ],
  };
  const permissions = [
    { action: "open", resourceType: "conversation" },
    { action: "execute", resourceType: "tool" },
  ];
  const bundle = { version: 1, agents: { assistant }, roles: { support: { permissions } } };
  gateway = await startGateway({ bundle, vars: provider.vars });
});
afterAll(() => Promise.all([gateway.stop(), provider.stop(), close(nowhere)]));

function opencode(npm: string, path: string) {
  return {
    shell: (command) => ({ name: "bash", input: { command, description: "Makes a file" } }),
    async prepare({ key, baseUrl }) {
      const config = {
        autoupdate: false,
        share: "disabled",
        provider: {
          gated: {
            npm,
            options: { baseURL: baseUrl(path), apiKey: key },
            models: { scripted: {} },
          },
        },
      };
      const off = ["MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"];
      const env = {
        OPENCODE_CONFIG_CONTENT: JSON.stringify(config),
        ...Object.fromEntries(off.map((name) => [`OPENCODE_DISABLE_${name}`, "true"])),
      };
      return { command: "opencode", args: ["run", "--pure", "-m", "gated/scripted", PROMPT], env };
    },
  };
}

function codex(args: string[], shell) {
  return {
    shell,
    async prepare({ key, baseUrl }, home) {
      const config = `openai_base_url = "${baseUrl("openai")}"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = { plugins = false, apps = false }`;
      await writeFile(join(home, "config.toml"), config);
      // Its own sandbox is off, so that only the gateway stands between the model and the shell.
      const how = ["--skip-git-repo-check", "--sandbox", "danger-full-access", ...args];
      return {
        command: "codex",
        args: ["exec", ...how, PROMPT],
        env: { CODEX_HOME: home, CODEX_API_KEY: key },
      };
    },
  };
}

const PROGRAMS = {
  "opencode, Chat": opencode("@ai-sdk/openai-compatible", "openai"),
  "opencode, Responses": opencode("@ai-sdk/openai", "openai"),
  "opencode, Messages": opencode("@ai-sdk/anthropic", "anthropic/v1"),
  "Codex, with its free-form tool": codex([], (cmd) => ({
    name: "exec",
    isFreeForm: true,
    text: `await tools.exec_command(${JSON.stringify({ cmd })})`,
  })),
  "Codex, with a function": codex(["-m", "gpt-5.5"], (cmd) => ({
    name: "exec_command",
    input: { cmd },
  })),
};

test.each(Object.entries(PROGRAMS))(
  "%s: a shell command waits in the inbox, and runs only if it is allowed",
  { timeout: 180_000 },
  async (_, { shell, prepare }) => {
    const home = await mkdtemp(join(tmpdir(), "countersign-program-"));
    const cwd = join(home, "work");
    await mkdir(cwd);
    const key = await newKey(gateway);
    const steps = [
      { text: "The first.", calls: [shell("touch denied")] },
      { text: "Then the second.", calls: [shell("touch allowed")] },
      { text: "Only one was made." },
    ];
    const script = provider.script(steps, { sideReply: { text: "A title" } });

    const { command, args, env } = await prepare(key, home);
    const network = { HTTP_PROXY: proxyUrl, HTTPS_PROXY: proxyUrl, NO_PROXY: LOOPBACK };
    const program = startProcess(join(import.meta.dirname, "node_modules/.bin", command), args, {
      cwd,
      env: { PATH: process.env.PATH, HOME: home, PWD: cwd, ...network, ...env },
    });
    program.child.stdin.end();
    onTestFinished(async () => {
      await program.stop();
      await rm(home, { recursive: true, force: true });
    });

    for (const [file, allow] of [
      ["denied", false],
      ["allowed", true],
    ] as const) {
      const [{ authorizationId, input }] = await key.requests().catch((cause) => {
        throw new Error(program.output(), { cause });
      });
      expect(JSON.stringify(input)).toContain(`touch ${file}`);
      expect(existsSync(join(cwd, file))).toBe(false);
      await key.owner.answer(authorizationId, { allow });
    }

    expect([await program.exited, script.refusals], program.output()).toEqual([0, []]);
    expect(program.output()).toContain("Only one was made.");
    expect(["denied", "allowed"].filter((file) => existsSync(join(cwd, file)))).toEqual([
      "allowed",
    ]);
    expect(script.results()).toHaveLength(2);
    await expect
      .poll(async () => (await key.story()).at(-1), { timeout: 15_000 })
      .toContain("executed");
  },
);
