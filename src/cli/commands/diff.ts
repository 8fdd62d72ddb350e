import { readBundleWithoutWarnings } from "../../core/bundle/read.ts";
import type { Bundle } from "../../core/policy/spec.ts";
import { diffBundles } from "../../tooling/diff/diff.ts";
import { parseCount, parseTime } from "../audit/options.ts";
import { type CliCommand, CliError, EXIT } from "../command.ts";
import { changeLines, replayLines } from "../diff/lines.ts";
import { type ReplayOptions, replayRecent } from "../diff/recent.ts";
import { readSource } from "../files.ts";
import { type InvalidFile, refuseFiles } from "../output/invalid-files.ts";

const REPLAY_OPTIONS = ["tenant", "since", "limit", "tokenRoles"];

export const diff: CliCommand = {
  name: "diff",
  summary: "say what a new bundle grants, withdraws or stops asking about",
  examples: [
    "countersign diff old.yaml countersign.yaml",
    "countersign diff <(git show main:countersign.yaml) countersign.yaml --fail-on-widening",
    "countersign diff old.yaml countersign.yaml --replay --tenant acme --since 24h",
  ],

  configure(command) {
    command
      .argument("<old>", "the bundle as it was")
      .argument("<new>", "the bundle as it will be")
      .option("--fail-on-widening", "exit 1 if anything widens, or may")
      .option("--replay", "also decide the gateway's recent audited calls again")
      .option("--tenant <id>", "whose calls to replay", "default")
      .option("--since <time>", "an ISO 8601 date or time, or how long ago", "168h")
      .option("--limit <count>", "how many of the newest events to read", parseCount, 10_000)
      .option("--no-token-roles", "tokens carry no roles, so a membership has them all");
  },

  async run(command, output) {
    const options = command.opts<ReplayOptions & { replay?: true; failOnWidening?: true }>();
    if (
      !options.replay &&
      REPLAY_OPTIONS.some((it) => command.getOptionValueSource(it) === "cli")
    ) {
      throw new CliError("usage", "--tenant, --since, --limit and --no-token-roles need --replay");
    }
    const bundles: Bundle[] = [];
    const invalid: InvalidFile[] = [];
    for (const path of command.processedArgs) {
      const file = await readSource(path);
      const read = readBundleWithoutWarnings(file.text);
      if (read.ok) bundles.push(read.bundle);
      else invalid.push({ file, problems: read.problems });
    }
    const [old, fresh] = bundles;
    if (!old || !fresh) return refuseFiles(output, invalid, "Nothing was compared.");

    const changes = diffBundles(old, fresh);
    const widens = changes.some(
      ({ direction }) => direction === "widens" || direction === "may_widen",
    );
    const replay =
      options.replay &&
      (await replayRecent(old, fresh, { ...options, since: parseTime(options.since) }));
    output.result({ widens, changes, replay }, [
      ...changeLines(changes),
      ...(replay ? replayLines(replay) : []),
    ]);
    return widens && options.failOnWidening ? EXIT.failed : EXIT.ok;
  },
};
