import { readBundle } from "../../tooling/lint/index.ts";
import { addVariableOptions, readBundleFile } from "../bundle-file.ts";
import { type CliCommand, EXIT } from "../command.ts";
import { problemLines, tally } from "../output/problems.ts";

export const check: CliCommand = {
  name: "check",
  summary: "find a bundle's errors and warnings, offline",
  examples: ["countersign check", "countersign check policy.yaml --json"],

  configure(command) {
    addVariableOptions(command).argument(
      "[file]",
      "the bundle, as YAML or JSON",
      "countersign.yaml",
    );
  },

  async run(command, output) {
    const file = await readBundleFile(command.processedArgs[0], command);
    const { ok, problems } = readBundle(file.text);
    const summary = `${file.path} has ${tally(problems)}.`;
    output.result({ problems }, [...problemLines(file, problems), summary]);
    return ok ? EXIT.ok : EXIT.failed;
  },
};
