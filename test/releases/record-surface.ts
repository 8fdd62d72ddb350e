import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { manifest } from "./compiler.ts";
import { surface } from "./surface.ts";

const folder = join(import.meta.dirname, manifest.version);
mkdirSync(folder, { recursive: true });
writeFileSync(join(folder, "surface.txt"), `${surface().join("\n")}\n`);
