import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

// Files stand in for your database.
const FOLDER = process.env.STORE ?? ".cache/deferred-example";

export function load<T>(key: string): T[] {
  const path = join(FOLDER, `${encodeURIComponent(key)}.json`);
  return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : [];
}

export function save<T>(key: string, items: T[]): void {
  mkdirSync(FOLDER, { recursive: true });
  writeFileSync(join(FOLDER, `${encodeURIComponent(key)}.json`), JSON.stringify(items));
}
