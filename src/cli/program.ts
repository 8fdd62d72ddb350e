import { Command, CommanderError } from "commander";
import { CountersignError } from "../core/protocol/errors.ts";
import { type CliCommand, CliError, EXIT, type ExitCode } from "./command.ts";
import { audit } from "./commands/audit.ts";
import { settle, unknown } from "./commands/calls.ts";
import { check } from "./commands/check.ts";
import { dev, token } from "./commands/dev.ts";
import { diff } from "./commands/diff.ts";
import { doctor } from "./commands/doctor.ts";
import { explain } from "./commands/explain.ts";
import { importTools } from "./commands/import.ts";
import { init } from "./commands/init.ts";
import { keys } from "./commands/keys.ts";
import { pause, unpause } from "./commands/pauses.ts";
import { publish } from "./commands/publish.ts";
import { test } from "./commands/test.ts";
import { explainFileError } from "./files.ts";
import { Output } from "./output/output.ts";
import { ownManifest } from "./own-package.ts";

/** In the order in which `--help` lists them. */
export const COMMANDS: CliCommand[] = [
  init,
  importTools,
  dev,
  token,
  check,
  test,
  explain,
  diff,
  publish,
  doctor,
  audit,
  unknown,
  settle,
  pause,
  unpause,
  keys,
];

const ENVIRONMENT = `
Environment:
  COUNTERSIGN_URL    the gateway's address; there is no default
  COUNTERSIGN_TOKEN  the gateway's ADMIN_TOKEN`;

export async function run(args: string[]): Promise<ExitCode> {
  // Known before parsing, so that a mistake in the usage is JSON too.
  const output = new Output(args.includes("--json"));
  let exitCode: ExitCode = EXIT.ok;
  const program = new Command("countersign")
    .description("Set up, publish to and check a Countersign gateway.")
    .version(ownManifest().version)
    .addHelpText(
      "after",
      `${ENVIRONMENT}\n${examplesOf(COMMANDS.map(({ examples }) => examples[0]))}`,
    )
    .configureOutput({ outputError: () => {} })
    // So that `audit` leaves the `--tenant` of `audit verify` to that.
    .enablePositionalOptions()
    .exitOverride();
  function add(parent: Command, spec: CliCommand): void {
    const command = declare(parent, spec);
    command.action(async () => {
      refuseOptionsOf(parent, spec);
      exitCode = await spec.run(command, output);
    });
    for (const subcommand of spec.subcommands ?? []) add(command, subcommand);
  }
  for (const spec of COMMANDS) add(program, spec);

  try {
    await program.parseAsync(args, { from: "user" });
    return exitCode;
  } catch (error) {
    if (error instanceof CommanderError && /^commander\.(help|version)/.test(error.code)) {
      return error.exitCode === 0 ? EXIT.ok : EXIT.unable;
    }
    const failure = toCliError(error);
    output.fail(failure);
    return failure.exitCode;
  }
}

function declare(program: Command, spec: CliCommand): Command {
  const command = program.command(spec.name).description(spec.summary);
  spec.configure?.(command);
  return command
    .option("--json", "print one JSON document")
    .addHelpText("after", examplesOf(spec.examples));
}

/** In `audit --tenant acme verify`, the option would otherwise be passed over in silence. */
function refuseOptionsOf(parent: Command, { name }: CliCommand): void {
  const given = parent.options.find(
    (it) => parent.getOptionValueSource(it.attributeName()) === "cli",
  );
  if (given) throw new CliError("usage", `put ${given.long} after "${name}"`);
}

function examplesOf(examples: string[]): string {
  return `\nExamples:\n${examples.map((line) => `  $ ${line}`).join("\n")}`;
}

function toCliError(error: unknown): CliError {
  if (error instanceof CliError) return error;
  if (error instanceof CountersignError) return new CliError(error.code, error.message);
  if (error instanceof CommanderError) {
    const cause = error.message.replace(/^error: /, "").replaceAll("\n", " ");
    return new CliError("usage", `${cause}; --help shows the usage`);
  }
  // By name alone, since the message of an error that nobody foresaw could hold the token.
  const name = error instanceof Error ? error.name : "error";
  return explainFileError(error) ?? new CliError("internal", `an unexpected ${name} stopped this`);
}
