import { readFileSync } from "node:fs";
import { join } from "node:path";

const folder = process.env.TAU_BENCH ?? "";

export const SYSTEM_PROMPT = readFileSync(join(folder, "airline-policy.md"), "utf8");

/** Each is `{task, trial, expected, messages}`, with messages in OpenAI's chat format. */
export const RECORDINGS = readFileSync(join(folder, "airline.jsonl"), "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));
