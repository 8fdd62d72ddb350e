import { existsSync } from "node:fs";
import { appendFile, mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { readSource } from "../files.ts";
import { PACKAGE_ROOT } from "../own-package.ts";
import { type Completed, completeManifest, installedFrom } from "./manifest.ts";

export interface FileChange {
  path: string;
  action: "created" | "updated" | "kept";
  /** The entries that an existing file gained. */
  added?: string[];
}

const ENTRY = "countersign.worker.js";
/** wrangler takes the first of these that exists. */
const CONFIGS = ["wrangler.json", "wrangler.jsonc", "wrangler.toml"];
/** Where each template goes. Git would ignore one named .dev.vars.example. */
const TEMPLATES = {
  "wrangler.toml": "wrangler.toml",
  [ENTRY]: ENTRY,
  "countersign.yaml": "countersign.yaml",
  "countersign.test.yaml": "countersign.test.yaml",
  "dev.vars.example": ".dev.vars.example",
};
const ELSEWHERE = "Give the gateway a folder of its own: countersign init gateway";

export async function scaffold(
  folder: string,
): Promise<{ changes: FileChange[]; warnings: string[] }> {
  const migrations = await sqlFilesIn(PACKAGE_ROOT);
  const config = CONFIGS.find((name) => existsSync(join(folder, name)));
  const warnings = await findClashes(folder, config, migrations);
  const spec = await installedFrom(folder);

  // package.json is first, so that if it cannot be read nothing has been written.
  const changes = [
    await complete(folder, "package.json", (text) => completeManifest(text, spec)),
    await complete(folder, ".gitignore", completeGitignore),
  ];
  for (const [template, path] of Object.entries(TEMPLATES)) {
    if (config && CONFIGS.includes(path)) changes.push({ path: config, action: "kept" });
    else changes.push(await create(folder, path, `templates/${template}`));
  }
  for (const path of migrations) changes.push(await create(folder, path, path));
  return { changes, warnings };
}

async function findClashes(
  folder: string,
  config: string | undefined,
  migrations: string[],
): Promise<string[]> {
  const warnings: string[] = [];
  if (config && !(await readSource(join(folder, config))).text.includes("CONVERSATIONS")) {
    warnings.push(`${config} describes another Worker, which wrangler would deploy. ${ELSEWHERE}`);
  }
  const foreign = (await sqlFilesIn(folder)).find((path) => !migrations.includes(path));
  if (foreign) {
    warnings.push(`${foreign} is not Countersign's, and would run on its database. ${ELSEWHERE}`);
  }
  return warnings;
}

async function sqlFilesIn(root: string): Promise<string[]> {
  const folder = join(root, "migrations");
  const names = existsSync(folder) ? await readdir(folder) : [];
  return names.filter((name) => name.endsWith(".sql")).map((name) => `migrations/${name}`);
}

async function create(folder: string, path: string, source: string): Promise<FileChange> {
  const content = await readFile(join(PACKAGE_ROOT, source));
  await mkdir(dirname(join(folder, path)), { recursive: true });
  try {
    await writeFile(join(folder, path), content, { flag: "wx" });
    return { path, action: "created" };
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EEXIST") return { path, action: "kept" };
    throw error;
  }
}

async function complete(
  folder: string,
  path: string,
  addMissing: (text: string | undefined) => Completed,
): Promise<FileChange> {
  const file = join(folder, path);
  const existing = existsSync(file) ? await readSource(file) : undefined;
  const { text, added } = addMissing(existing?.text);
  if (added.length === 0) return { path, action: "kept" };
  await mkdir(folder, { recursive: true });
  // Appending keeps bytes that are not UTF-8, such as an old comment's in .gitignore.
  if (existing && text.startsWith(existing.text))
    await appendFile(file, text.slice(existing.text.length));
  else await writeFile(file, text);
  return existing ? { path, action: "updated", added } : { path, action: "created" };
}

const IGNORED = ["node_modules", ".wrangler", ".dev.vars"];

function completeGitignore(text = ""): Completed {
  const present = text.split("\n").map((line) => line.trim().replace(/^\/|[/*]$/g, ""));
  const added = IGNORED.filter((name) => !present.includes(name));
  const eol = text.includes("\r\n") ? "\r\n" : "\n";
  const ended = text === "" || text.endsWith("\n") ? text : text + eol;
  return { text: ended + added.map((name) => name + eol).join(""), added };
}
