import type { Command } from "commander";
import type { Output } from "./output/output.ts";

export const EXIT = {
  ok: 0,
  /** The command ran, and the answer is no: a problem, a failed check, a refusal. */
  failed: 1,
  /** The command could not run: its usage, a setting, a file or the network. */
  unable: 2,
} as const;

export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

/** One subcommand. It gets `--json`, `--help` and the handling of errors from the program. */
export interface CliCommand {
  name: string;
  summary: string;
  /** Whole command lines, shown by `--help`. */
  examples: [string, ...string[]];
  /** Each is named after this one, as in `audit verify`. */
  subcommands?: CliCommand[];
  /** Adds its arguments and options. */
  configure?(command: Command): void;
  run(command: Command, output: Output): Promise<ExitCode>;
}

/** A failure whose message was written for the person at the terminal. */
export class CliError extends Error {
  override readonly name = "CliError";
  readonly code: string;
  readonly exitCode: ExitCode;

  constructor(code: string, message: string, exitCode: ExitCode = EXIT.unable) {
    super(message);
    this.code = code;
    this.exitCode = exitCode;
  }
}
