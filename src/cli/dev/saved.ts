/** What a local gateway keeps across restarts, so that open pages, tokens and backends go on working. */
import { existsSync } from "node:fs";
import { readFile, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { generateKeys } from "../audit/keys.ts";
import { CliError } from "../command.ts";
import { createPrivateJwk, createSecret } from "./keys.ts";

const savedSchema = z.object({
  issuerKey: z.looseObject({ kty: z.string() }),
  /** Part of every token's `iss`. 0 until the issuer has listened. */
  issuerPort: z.int(),
  auditKeys: z.object({ privateKey: z.string(), publicKey: z.string() }),
  /** Each generated secret is derived from this and its name. */
  seed: z.string(),
});

export type Saved = z.output<typeof savedSchema>;

const FILE = "keys.json";

export async function readSaved(folder: string): Promise<Saved> {
  const path = join(folder, FILE);
  if (!existsSync(path)) {
    const issuerKey = (await createPrivateJwk()) as Saved["issuerKey"];
    return { issuerKey, issuerPort: 0, auditKeys: generateKeys(), seed: createSecret() };
  }
  const text = await readFile(path, "utf8");
  try {
    return savedSchema.parse(JSON.parse(text));
  } catch {
    throw new CliError("file", `${path} is damaged; delete it to get new keys`);
  }
}

export async function save(folder: string, saved: Saved): Promise<void> {
  const path = join(folder, FILE);
  await writeFile(`${path}.new`, JSON.stringify(saved), { mode: 0o600 });
  await rename(`${path}.new`, path);
}
