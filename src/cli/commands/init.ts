import { type CliCommand, EXIT } from "../command.ts";
import { type FileChange, scaffold } from "../init/scaffold.ts";
import { type Line, styled, warningLine } from "../output/text.ts";

const COLOURS = { created: "green", updated: "green", kept: "dim" } as const;

const FIRST_STEPS = [
  "npm install",
  "# Describe your tools in countersign.yaml. To try it on a local gateway with a demo issuer:",
  "npx countersign dev",
  "# Or, to run this project's Worker with your own issuer:",
  "cp .dev.vars.example .dev.vars   # then fill it in",
  "npx wrangler d1 migrations apply DB --local",
  "npx wrangler dev",
  "# Then, in another terminal:",
  "export COUNTERSIGN_URL=<the address that wrangler prints> COUNTERSIGN_TOKEN=<your ADMIN_TOKEN>",
  "npx countersign publish",
  "npx countersign doctor",
];

const UPGRADE_STEPS = ["npx wrangler d1 migrations apply DB --remote", "npx wrangler deploy"];

export const init: CliCommand = {
  name: "init",
  summary: "write a deployable gateway project; it overwrites nothing",
  examples: ["countersign init", "countersign init gateway"],

  configure(command) {
    command.argument("[folder]", "where to write it", ".");
  },

  async run(command, output) {
    const folder: string = command.processedArgs[0];
    const { changes, warnings } = await scaffold(folder);
    const nextSteps = stepsAfter(changes);
    const where = folder === "." ? "" : `, in ${folder}`;
    output.result({ changes, warnings, nextSteps }, [
      ...changes.map(lineOf),
      ...warnings.flatMap((warning) => ["", warningLine(warning)]),
      "",
      nextSteps.length > 0 ? `Next${where}:` : "Nothing was missing.",
      ...nextSteps.map((step) => `  ${step}`),
    ]);
    return EXIT.ok;
  },
};

function stepsAfter(changes: FileChange[]): string[] {
  const written = changes.filter(({ action }) => action !== "kept");
  if (written.length === 0) return [];
  return written.every(({ path }) => path.startsWith("migrations/")) ? UPGRADE_STEPS : FIRST_STEPS;
}

function lineOf({ path, action, added = [] }: FileChange): Line {
  const detail = { created: "", updated: `: added ${added.join(", ")}`, kept: ", as it is" }[
    action
  ];
  return [styled(COLOURS[action], action.padEnd(9)), path + detail];
}
