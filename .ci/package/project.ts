import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ROOT } from "../../scripts/lib/wrangler.ts";
import { type RunOptions, runProgram } from "../../test/support/cli.ts";

export type Project = Awaited<ReturnType<typeof createProject>>;

/** A gateway's project, as `init` writes it. */
export async function installProject(): Promise<Project> {
  const project = await createProject();
  await project.run("npm", ["install", "--prefer-offline", project.source]);
  await project.npx(["countersign", "init"]);
  await project.run("npm", ["install", "--prefer-offline"]);
  return project;
}

/** An empty project outside the checkout. `source` is `npm pack`'s tarball beside it, or else PACKAGE_SOURCE. */
export async function createProject() {
  const parent = await mkdtemp(join(tmpdir(), "countersign-package-"));
  const folder = join(parent, "app");

  /** Gives the standard output. Throws unless the program succeeds. */
  async function run(command: string, args: string[], options?: RunOptions): Promise<string> {
    const { code, stdout, stderr } = await runProgram(command, args, { cwd: folder, ...options });
    if (code === 0) return stdout;
    throw new Error(`${command} ${args.join(" ")} exited ${code}:\n${stdout}${stderr}`);
  }

  async function pack(): Promise<string> {
    const printed = await run("npm", ["pack", "--pack-destination", parent], { cwd: ROOT });
    return join(parent, printed.trim().split("\n").at(-1) ?? "");
  }

  // With --no, npx runs the installed command or fails. It never fetches one of that name.
  const npx = (args: string[], options?: RunOptions) =>
    run("npx", ["--no", "--", ...args], options);

  await mkdir(folder);
  await writeFile(join(folder, "package.json"), '{\n  "type": "module"\n}\n');

  return {
    folder,
    source: process.env.PACKAGE_SOURCE ?? (await pack()),
    run,
    npx,
    readJson: async (path: string) => JSON.parse(await readFile(join(folder, path), "utf8")),
    write: (path: string, text: string) => writeFile(join(folder, path), text),
    remove: () => rm(parent, { recursive: true, force: true }),
  };
}
