import { execFile } from "node:child_process";
import { cp, mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";

const ROOT = join(import.meta.dirname, "../..");

/** Simulates a copy of the core with one fault in it, and gives the first failure. */
export async function simulateWithFault([file, text, replacement], histories) {
  // Inside the project, so that the copy finds its dependencies.
  await mkdir(join(ROOT, ".cache"), { recursive: true });
  const copy = await mkdtemp(join(ROOT, ".cache", "fault-"));
  try {
    for (const folder of ["src/core", "test/simulation"]) {
      await cp(join(ROOT, folder), join(copy, folder), { recursive: true });
    }
    const path = join(copy, "src/core", file);
    const source = await readFile(path, "utf8");
    if (!source.includes(text)) throw new Error(`${file} no longer holds: ${text}`);
    await writeFile(path, source.replace(text, replacement));
    const args = [join(copy, "test/simulation/main.ts"), String(histories)];
    const { stdout } = await promisify(execFile)(process.execPath, args).catch((failed) => failed);
    return JSON.parse(stdout).failure;
  } finally {
    await rm(copy, { recursive: true, force: true });
  }
}
