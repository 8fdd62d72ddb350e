/** Reading a bundle, with the variables of `--var` and `--env-file` filled in. */
import { parseEnv } from "node:util";
import { type Command, InvalidArgumentError } from "commander";
import { fillVariables } from "../tooling/variables.ts";
import { CliError } from "./command.ts";
import { readSource, type SourceFile } from "./files.ts";

type Variable = [name: string, value: string];

export function addVariableOptions(command: Command): Command {
  return command
    .option("--var <NAME=value>", "fill a variable of the bundle; repeat it for more", addVariable)
    .option("--env-file <file>", "fill its variables from a file of NAME=value lines");
}

function addVariable(text: string, earlier: Variable[] = []): Variable[] {
  const [, name, value = ""] = /^([A-Za-z_]\w*)=(.*)$/s.exec(text) ?? [];
  if (name) return [...earlier, [name, value]];
  throw new InvalidArgumentError("It must be NAME=value, such as BACKEND_URL=https://example.com");
}

export async function readBundleFile(path: string, command: Command): Promise<SourceFile> {
  const file = await readSource(path);
  const { var: given, envFile } = command.opts<{ var?: Variable[]; envFile?: string }>();
  if (given === undefined && envFile === undefined) return file;

  const saved = envFile === undefined ? {} : await readEnvFile(envFile);
  const values = new Map([...Object.entries(saved), ...(given ?? [])]);
  const { text, missing } = fillVariables(file.text, values);
  if (missing.size === 0) return { path, text };
  const names = Array.from(missing, ([name, line]) => `${name} (line ${line})`).join(", ");
  throw new CliError("usage", `${path} has no value for ${names}; use --var or --env-file`);
}

export async function readEnvFile(path: string): Promise<Record<string, string>> {
  const { text } = await readSource(path);
  return parseEnv(text.replace(/^\uFEFF/, "")) as Record<string, string>;
}
