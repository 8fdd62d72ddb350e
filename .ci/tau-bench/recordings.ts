import { readFileSync } from "node:fs";
import { join } from "node:path";

const folder = process.env.TAU_BENCH ?? "";

export const SYSTEM_PROMPT = readFileSync(join(folder, "airline-policy.md"), "utf8");
/** The time that the system prompt gives. */
export const NOW = "2024-05-15T15:00:00-05:00";
export const RECORDINGS_FILE = join(folder, "airline.jsonl");

/** Each is `{task, trial, expected, messages}`, with messages in OpenAI's chat format. */
export const RECORDINGS = readFileSync(RECORDINGS_FILE, "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));

export const callsOf = ({ tool_calls: calls }) =>
  (calls ?? []).map(({ id, function: it }) => ({ id, name: it.name, text: it.arguments }));

export const TOOLS = [
  ...new Set(RECORDINGS.flatMap((it) => it.messages.flatMap(callsOf)).map((it) => it.name)),
];
