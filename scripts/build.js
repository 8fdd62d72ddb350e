// Emits dist/ and the built part of public/. npm also runs this on install, under whichever Node the user
// has: hence JavaScript.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  chmodSync,
  existsSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";

const TSC = "node_modules/typescript/bin/tsc";
const VITE = "node_modules/vite/bin/vite.js";

if (process.env.npm_lifecycle_event === "prepare" && !existsSync(TSC)) {
  console.error("Nothing was built, because the development dependencies are not installed.");
  process.exit(0);
}

// Installing from git runs `prepare` twice: once to install, and once to pack.
const STAMP = "node_modules/.countersign-build";
const sources = digestOfSources();
const isBuilt = [STAMP, "dist", "public/console", "public/elements.js"].every((path) =>
  existsSync(path),
);
if (
  process.env.npm_lifecycle_event === "prepare" &&
  isBuilt &&
  readFileSync(STAMP, "utf8") === sources
) {
  process.exit(0);
}
rmSync(STAMP, { force: true });

function digestOfSources() {
  const paths = [
    ...readdirSync(".").filter((name) => /^(package|tsconfig).*\.json$/.test(name)),
    "scripts/build.js",
    ...readdirSync("src", { recursive: true }).map((name) => join("src", String(name))),
  ];
  const hash = createHash("sha256");
  for (const path of paths.sort()) {
    if (statSync(path).isFile()) hash.update(`${path}\0`).update(readFileSync(path));
  }
  return hash.digest("hex");
}

/** @param {string[]} args */
function run(...args) {
  // npm passes on the caller's NODE_ENV, under which Vite would bundle React's development build.
  const env = { ...process.env, NODE_ENV: "production" };
  const { status } = spawnSync(process.execPath, args, { stdio: "inherit", env });
  if (status !== 0) process.exit(status ?? 1);
}

rmSync("dist", { recursive: true, force: true });
for (const project of ["tsconfig.json", "tsconfig.sdk.json"]) {
  // Types are checked by `npm run typecheck`. An error in one must not stop an install.
  const emit = ["--noEmit", "false", "--noCheck", "--declaration"];
  run(TSC, "-p", project, ...emit, "--rootDir", "src", "--outDir", "dist");
}
for (const root of ["src/console", "src/elements"]) run(VITE, "build", root, "--logLevel", "warn");

// npm sets this on install, but not again when a linked checkout is rebuilt.
chmodSync("dist/cli/main.js", 0o755);
writeFileSync(STAMP, sources);
