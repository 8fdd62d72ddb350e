import { readBundleWithoutWarnings } from "../../core/bundle/read.ts";
import type { Bundle } from "../../core/policy/spec.ts";
import type { NumberedCall } from "../../tooling/conversations/tally.ts";
import { type Change, DIRECTIONS, type Direction } from "../../tooling/diff/change.ts";
import { diffBundles } from "../../tooling/diff/diff.ts";
import type { PolicyOutcome } from "../../tooling/explain/outcome.ts";
import { whom } from "../../tooling/explain/words.ts";
import { GAPS, type Gap } from "../../tooling/replay/logged.ts";
import { isChange } from "../../tooling/replay/replay.ts";
import { parseCount, parseTime } from "../audit/options.ts";
import { addVariableOptions, readBundleFile } from "../bundle-file.ts";
import { type CliCommand, CliError, EXIT } from "../command.ts";
import {
  addConversationOptions,
  describeCall,
  type Recordings,
  readRecordings,
} from "../conversations.ts";
import { type InvalidFile, refuseFiles } from "../output/problems.ts";
import { counted, type Line, type Style, styled } from "../output/text.ts";
import { type RecentReplay, type ReplayOptions, replayRecent } from "../recent-calls.ts";

const REPLAY_OPTIONS = ["tenant", "since", "limit", "tokenRoles"];

export const diff: CliCommand = {
  name: "diff",
  summary: "say what a new bundle grants, withdraws or stops asking about",
  examples: [
    "countersign diff old.yaml countersign.yaml",
    "countersign diff <(git show main:countersign.yaml) countersign.yaml --fail-on-widening",
    "countersign diff old.yaml countersign.yaml --replay --tenant acme --since 24h",
    "countersign diff old.yaml countersign.yaml --conversations chats.jsonl --roles support",
  ],

  configure(command) {
    addVariableOptions(command)
      .argument("<old>", "the bundle as it was")
      .argument("<new>", "the bundle as it will be")
      .option("--fail-on-widening", "exit 1 if anything widens, or may")
      .option("--replay", "also decide the gateway's recent audited calls again")
      .option("--tenant <id>", "whose calls to replay", "default")
      .option("--since <time>", "an ISO 8601 date or time, or how long ago", "168h")
      .option("--limit <count>", "how many of the newest events to read", parseCount, 10_000)
      .option("--no-token-roles", "tokens carry no roles, so a membership has them all");
    addConversationOptions(command, "also decide recorded conversations under both");
  },

  async run(command, output) {
    const options = command.opts<ReplayOptions & { replay?: true; failOnWidening?: true }>();
    const isGiven = (option: string): boolean => command.getOptionValueSource(option) === "cli";
    if (!options.replay && REPLAY_OPTIONS.some(isGiven)) {
      throw new CliError("usage", "--tenant, --since, --limit and --no-token-roles need --replay");
    }
    const recordings = await readRecordings(command);
    const bundles: Bundle[] = [];
    const invalid: InvalidFile[] = [];
    for (const path of command.processedArgs) {
      const file = await readBundleFile(path, command);
      const read = readBundleWithoutWarnings(file.text);
      if (read.ok) bundles.push(read.bundle);
      else invalid.push({ file, problems: read.problems });
    }
    const [old, fresh] = bundles;
    if (!old || !fresh) return refuseFiles(output, invalid, "Nothing was compared.");

    const changes = diffBundles(old, fresh);
    const widens = changes.some(({ direction }) => ["widens", "may_widen"].includes(direction));
    const replay =
      options.replay &&
      (await replayRecent(old, fresh, { ...options, since: parseTime(options.since) }));
    const conversations = recordings && compareRecordings(recordings, old, fresh);
    output.result({ widens, changes, replay, conversations }, [
      ...changeLines(changes),
      ...(replay ? replayLines(replay) : []),
      ...(conversations ? recordingLines(conversations) : []),
    ]);
    return widens && options.failOnWidening ? EXIT.failed : EXIT.ok;
  },
};

const SECTIONS: Record<Direction, { title: string; style: Style }> = {
  widens: { title: "Widens", style: ["bold", "red"] },
  may_widen: { title: "May widen", style: ["bold", "yellow"] },
  narrows: { title: "Narrows", style: ["bold", "green"] },
  other: { title: "Other", style: "bold" },
};

const CAUSES: Record<Gap, string> = {
  input: "the input was not logged; a tool's auditFields say what is",
  facts: "a rule reads facts, which are not logged",
  totals: "a rule reads totals, which are not logged",
  history: "a rule reads the conversation's history, which is not logged",
  claims: "a rule reads the token's claims, which are not logged",
  roles:
    "it depends on the token's roles, which are not logged; if tokens carry none, pass --no-token-roles",
  mismatch:
    "the old bundle does not give the logged decision; the bundle, a member or the tenant's policy has changed",
};

function changeLines(changes: readonly Change[]): Line[] {
  if (changes.length === 0) return ["No change."];
  const sections = DIRECTIONS.map((direction) => ({
    ...SECTIONS[direction],
    listed: changes.filter((it) => it.direction === direction),
  })).filter(({ listed }) => listed.length > 0);
  return sections.flatMap(({ title, style, listed }, index): Line[] => [
    ...(index > 0 ? [""] : []),
    [styled(style, `${title} (${listed.length})`)],
    ...listed.flatMap(({ subject, message, was, now }): Line[] => [
      ["  ", styled("bold", subject), ` ${message}`],
      ...(was === undefined ? [] : [`    was  ${was}`, `    now  ${now}`]),
    ]),
  ]);
}

function replayLines(replay: RecentReplay): Line[] {
  const { tenant, since, complete, calls, changed, unchanged, unjudged } = replay;
  const open = calls - changed.length - unchanged;
  return [
    "",
    [styled("bold", `Replayed ${counted(calls, "call")} of the tenant "${tenant}" since ${since}`)],
    ...changed.flatMap(({ at, principalId, agent, tool, input, was, now }) => [
      `  ${at} ${principalId} ${agent}/${tool} ${JSON.stringify(input)}`,
      `    was  ${briefly(was)}`,
      `    now  ${briefly(now)}`,
    ]),
    `${changed.length} would change, ${unchanged} would not, ${open} cannot be evaluated.`,
    ...GAPS.flatMap((gap) => (unjudged[gap] ? `  ${unjudged[gap]}: ${CAUSES[gap]}` : [])),
    ...(complete ? [] : ["Older events were left unread; raise --limit to take them in."]),
  ];
}

interface RecordingChanges {
  calls: number;
  changed: (Omit<NumberedCall, "outcome"> & { was: PolicyOutcome; now: PolicyOutcome })[];
}

function compareRecordings({ replay }: Recordings, old: Bundle, fresh: Bundle): RecordingChanges {
  const before = replay(old);
  const changed = replay(fresh).flatMap(({ outcome: now, ...call }, index) => {
    const was = before[index]?.outcome;
    return was && isChange({ was, now }) ? { ...call, was, now } : [];
  });
  return { calls: before.length, changed };
}

function recordingLines({ calls, changed }: RecordingChanges): Line[] {
  return [
    "",
    [styled("bold", `Replayed ${counted(calls, "recorded call")}`)],
    ...changed.flatMap((it) => [
      `  ${it.tool}, ${describeCall(it)}`,
      `    was  ${briefly(it.was)}`,
      `    now  ${briefly(it.now)}`,
    ]),
    `${changed.length} would change, ${calls - changed.length} would not.`,
  ];
}

function briefly(outcome: PolicyOutcome): string {
  const aside = outcome.observed ? " (observed, not enforced)" : "";
  switch (outcome.is) {
    case "free":
      return `free${outcome.redacts.length > 0 ? `, less ${outcome.redacts.join(", ")}` : ""}${aside}`;
    case "asks":
      return `asks ${whom(outcome.needs)}${aside}`;
    case "denied":
      return `denied: ${outcome.ruleId ?? outcome.code}${aside}`;
    case "hidden":
      return `hidden${aside}`;
  }
}
