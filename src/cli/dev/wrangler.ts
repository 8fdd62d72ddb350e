/** Running wrangler on one folder of state. A developer's own .dev.vars and .wrangler/state stay untouched. */
import { execSync } from "node:child_process";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, extname, join } from "node:path";
import { CliError } from "../command.ts";
import { remark } from "../output/output.ts";
import { ownManifest, PACKAGE_ROOT } from "../own-package.ts";
import { LOOPBACK } from "./loopback.ts";
import { type Command, runStep, type Service, startService } from "./processes.ts";

/** Keeps wrangler and Miniflare off the network, and their unauthenticated storage explorer off. */
export const WRANGLER_ENV = {
  CLOUDFLARE_CF_FETCH_ENABLED: "false",
  WRANGLER_SEND_METRICS: "false",
  WRANGLER_SEND_ERROR_REPORTS: "false",
  WRANGLER_HIDE_BANNER: "true",
  WRANGLER_NO_SKILLS_UPDATE_PROMPTS: "true",
  X_LOCAL_EXPLORER: "false",
  X_LOCAL_OBSERVABILITY: "false",
};

export interface Wrangler {
  /** Run with `node`. The `wrangler` command is only a wrapper that starts this file. */
  cli: string;
  config: string;
  folder: string;
}

/** The project's wrangler, or else a copy in `folder`. As a dependency, it would go into every backend. */
export async function findWrangler(folder: string): Promise<string> {
  const cli = cliFrom(PACKAGE_ROOT) ?? cliFrom(folder);
  if (cli) return cli;

  remark(`Installing wrangler into ${folder}, once`);
  const dependencies = { wrangler: ownManifest().devDependencies.wrangler };
  const manifest = { private: true, dependencies, allowScripts: { esbuild: true, workerd: true } };
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, "package.json"), JSON.stringify(manifest));
  try {
    const install = "npm install --prefix . --prefer-offline --no-audit --no-fund --loglevel error";
    execSync(install, { cwd: folder, stdio: ["ignore", "ignore", "inherit"] });
  } catch {
    throw new CliError("wrangler", "npm could not install wrangler; add it to your project");
  }
  return join(folder, "node_modules/wrangler", CLI_FILE);
}

const CLI_FILE = "wrangler-dist/cli.js";

function cliFrom(folder: string): string | undefined {
  try {
    const manifest = createRequire(join(folder, "index.js")).resolve("wrangler/package.json");
    return join(dirname(manifest), CLI_FILE);
  } catch {
    return undefined;
  }
}

/** The wrangler.toml that `init` writes, pointed at this package. Secrets go here, where `$` stays text. */
export async function writeConfig(
  { config }: Wrangler,
  assets: string,
  secrets: Record<string, string>,
): Promise<void> {
  const paths: Record<string, string> = {
    main: join(import.meta.dirname, `../../worker${extname(import.meta.filename)}`),
    directory: assets,
    migrations_dir: join(PACKAGE_ROOT, "migrations"),
  };
  const entry = (key: string, value: string | undefined): string =>
    `${key} = ${JSON.stringify(value)}`;
  const template = await readFile(join(PACKAGE_ROOT, "templates/wrangler.toml"), "utf8");
  const lines = [
    template.replace(/^(main|directory|migrations_dir) = .*/gm, (_, key) => entry(key, paths[key])),
    "[vars]",
    ...Object.entries(secrets).map(([name, value]) => entry(name, value)),
  ];
  await writeFile(config, lines.join("\n"), { mode: 0o600 });
}

export function settingsFile(folder: string): string {
  return join(folder, "settings.env");
}

export async function writeEnvFile(path: string, values: Record<string, string>): Promise<void> {
  const lines = Object.entries(values).map(([name, value]) => `${name}=${quoted(value)}\n`);
  await writeFile(path, lines.join(""), { mode: 0o600 });
}

/** An env file has no escape for a quote, so this takes one that the value lacks. */
function quoted(value: string): string {
  const quote = ["'", "`", '"'].find((it) => !value.includes(it)) ?? "";
  return quote + value + quote;
}

function command(name: string, { cli, config, folder }: Wrangler, args: string[]): Command {
  return {
    name,
    args: ["--no-warnings", cli, ...args, "--config", config],
    cwd: dirname(config),
    // Workers of one name would otherwise find each other's objects through a shared registry.
    env: { ...WRANGLER_ENV, WRANGLER_REGISTRY_PATH: join(folder, "registry") },
  };
}

function storageOf({ folder }: Wrangler): string[] {
  return ["--persist-to", join(folder, "state")];
}

/** Writes what `wrangler deploy` would upload into `outdir`, and gives the path of its entry. */
export async function bundleWorker(
  wrangler: Wrangler,
  outdir: string,
  signal?: AbortSignal,
): Promise<string> {
  const args = ["deploy", "--dry-run", "--outdir", outdir];
  await runStep(command("building the Worker", wrangler, args), signal);
  return join(outdir, "worker.js");
}

export function migrate(wrangler: Wrangler, signal?: AbortSignal): Promise<void> {
  const args = ["d1", "migrations", "apply", "DB", "--local", ...storageOf(wrangler)];
  return runStep(command("migrating the database", wrangler, args), signal);
}

export function startWranglerDev(wrangler: Wrangler, port: number, flags: string[] = []): Service {
  return startService(
    command("the gateway", wrangler, [
      "dev",
      ...flags,
      ...["--ip", LOOPBACK, "--port", String(port), "--inspector-port", "0"],
      ...["--env-file", settingsFile(wrangler.folder), "--log-level", "warn"],
      ...storageOf(wrangler),
    ]),
  );
}
