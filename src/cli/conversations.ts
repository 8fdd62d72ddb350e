/** `--conversations`, which `test` and `diff` share. */
import type { Command } from "commander";
import { compileBundle, policyOf } from "../core/policy/compile.ts";
import type { Bundle } from "../core/policy/spec.ts";
import { CountersignError } from "../core/protocol/errors.ts";
import { checkWith } from "../core/protocol/parse.ts";
import { abridge } from "../core/protocol/text.ts";
import { type RecordedConversation, readConversations } from "../tooling/conversations/read.ts";
import { replayConversation } from "../tooling/conversations/replay.ts";
import type { NumberedCall } from "../tooling/conversations/tally.ts";
import { requireAmong, testCaseSchema } from "../tooling/explain/test-case.ts";
import { CliError } from "./command.ts";
import { readSource } from "./files.ts";
import { addNames, parseJsonOption } from "./options.ts";

const MAX_FILE_BYTES = 256 * 1024 * 1024;
const SHOWN_INPUT_LENGTH = 100;
const SETTINGS = ["roles", "principal", "attributes", "claims", "agent", "now"];

export function addConversationOptions(command: Command, purpose: string): void {
  command
    .option(
      "--conversations <file>",
      `${purpose}: JSON or JSON Lines, as OpenAI or Anthropic has them`,
    )
    .option("--roles <names>", "the roles of their user, with commas between", addNames)
    .option("--principal <id>", "that user's id (default: somebody)")
    .option("--attributes <json>", "their membership's attributes", parseJsonOption)
    .option("--claims <json>", "their token's claims", parseJsonOption)
    .option("--agent <name>", "the agent that they talked to (default: the default agent)")
    .option("--now <time>", "when, as 2026-12-01T09:30:00Z (default: the present)");
}

export interface Recordings {
  count: number;
  replay(bundle: Bundle): NumberedCall[];
}

/** Undefined without `--conversations`. */
export async function readRecordings(command: Command): Promise<Recordings | undefined> {
  const given = command.opts();
  if (given.conversations === undefined) {
    const stray = SETTINGS.find((name) => given[name] !== undefined);
    if (stray) throw new CliError("usage", `--${stray} needs --conversations`);
    return undefined;
  }
  const { principal, now } = settingsOf(command);
  const nowMs = now === undefined ? Date.now() : Date.parse(now);
  const conversations = await readFile(given.conversations);
  return {
    count: conversations.length,
    replay(bundle) {
      const policy = policyOf(compileBundle(bundle), 0);
      const agent: string | undefined = given.agent ?? policy.bundle.defaultAgent;
      if (agent === undefined) {
        throw new CliError("usage", "the bundle has no default agent, so pass --agent");
      }
      requireAmong(policy.bundle.agents.keys(), agent, "agent");
      for (const role of principal.roles ?? [])
        requireAmong(policy.bundle.roles.keys(), role, "role");
      return conversations.flatMap((events, index) =>
        replayConversation(events, { policy, principal, agent, nowMs }).map((call, at) => ({
          conversation: index + 1,
          call: at + 1,
          ...call,
        })),
      );
    },
  };
}

const settingsSchema = testCaseSchema.pick({ principal: true, now: true });

function settingsOf(command: Command): ReturnType<typeof settingsSchema.parse> {
  const { principal: id, roles, attributes, claims, now } = command.opts();
  const principal = { id, roles, attributes: attributes?.value, claims: claims?.value };
  const checked = checkWith(settingsSchema, { principal, now });
  if (checked.ok) return checked.value;
  const problems = checked.problems.map(
    ({ path, message }) => `--${path.replace(/^principal\.(?!id)|\.id$/, "")}: ${message}`,
  );
  throw new CliError("usage", problems.join("; "));
}

async function readFile(path: string): Promise<RecordedConversation[]> {
  const { text } = await readSource(path, MAX_FILE_BYTES);
  try {
    const conversations = [...readConversations(text)];
    if (conversations.length > 0) return conversations;
  } catch (error) {
    if (!(error instanceof CountersignError)) throw error;
    throw new CliError(error.code, `${path}: ${error.message}`);
  }
  throw new CliError("invalid_input", `${path} has no conversation`);
}

export function describeCall({ conversation, call, input }: Omit<NumberedCall, "outcome">): string {
  const shown = abridge(JSON.stringify(input), SHOWN_INPUT_LENGTH).toWellFormed();
  return `conversation ${conversation}, call ${call}: ${shown}`;
}
