import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { byPosition, formatPath, type Position } from "../../core/bundle/document/problem.ts";
import { readDocument } from "../../core/bundle/document/read.ts";
import { type Problem, readBundleWithoutWarnings } from "../../core/bundle/read.ts";
import { compileBundle, type Policy, policyOf } from "../../core/policy/compile.ts";
import { countsOf, tally } from "../../tooling/conversations/tally.ts";
import { checkPolicyTest } from "../../tooling/test/check.ts";
import { Coverage } from "../../tooling/test/coverage.ts";
import { readPolicyTest } from "../../tooling/test/read.ts";
import { type Failure, runPolicyTest } from "../../tooling/test/run.ts";
import { addVariableOptions, readBundleFile } from "../bundle-file.ts";
import { type CliCommand, CliError, EXIT, type ExitCode } from "../command.ts";
import { addConversationOptions, type Recordings, readRecordings } from "../conversations.ts";
import { readSource, type SourceFile } from "../files.ts";
import type { Output } from "../output/output.ts";
import { type InvalidFile, refuseFiles } from "../output/problems.ts";
import { tallyLines } from "../output/tally.ts";
import { counted, type Line, styled } from "../output/text.ts";

interface TestedBundle {
  file: SourceFile;
  policy: Policy;
  coverage: Coverage;
}

interface Place extends Position {
  file: string;
}

interface TestReport {
  passed: number;
  failures: (Failure & Place)[];
  unreached: (Place & { rule: string; path: string })[];
}

export const test: CliCommand = {
  name: "test",
  summary: "run policy tests, or replay recorded conversations",
  examples: [
    "countersign test",
    "countersign test tests/*.yaml --bundle next.yaml --fail-unreached",
    "countersign test --conversations chats.jsonl --roles support",
  ],

  configure(command) {
    addVariableOptions(command)
      .argument("[files...]", "the policy tests, as YAML or JSON", ["countersign.test.yaml"])
      .option("--bundle <file>", "the bundle to test, whichever the files name")
      .option("--fail-unreached", "exit 1 if some rule was reached by no case");
    addConversationOptions(command, "instead, replay recorded conversations");
  },

  async run(command, output) {
    const options = command.opts<{ bundle?: string; failUnreached?: true }>();
    if (command.opts().conversations !== undefined && (command.args[0] || options.failUnreached)) {
      const message =
        "--conversations takes no policy tests or --fail-unreached; name the bundle with --bundle";
      throw new CliError("usage", message);
    }
    const recordings = await readRecordings(command);
    if (recordings) {
      const file = await readBundleFile(options.bundle ?? "countersign.yaml", command);
      return replay(recordings, file, output);
    }

    const report: TestReport = { passed: 0, failures: [], unreached: [] };
    const invalid: InvalidFile[] = [];
    // Tests of one bundle share its coverage.
    const bundles = new Map<string, TestedBundle | undefined>();

    async function bundleAt(path: string): Promise<TestedBundle | undefined> {
      const key = resolve(path);
      if (!bundles.has(key))
        bundles.set(key, loadBundle(await readBundleFile(path, command), invalid));
      return bundles.get(key);
    }

    async function runFile(file: SourceFile): Promise<Problem[]> {
      const read = readPolicyTest(file.text);
      if (!read.ok) return read.problems;
      const tested = await bundleAt(options.bundle ?? bundlePath(file, read.test.bundle));
      const problems = tested ? checkPolicyTest(tested.policy, read) : [];
      if (!tested || problems.length > 0) return problems;
      const { passed, failures } = runPolicyTest(tested.policy, read, tested.coverage, Date.now());
      report.passed += passed;
      for (const failure of failures) report.failures.push({ file: file.path, ...failure });
      return [];
    }

    for (const path of new Set<string>(command.processedArgs[0])) {
      const file = await readSource(path);
      const problems = await runFile(file);
      if (problems.length > 0) invalid.push({ file, problems });
    }
    if (invalid.length > 0) return refuseFiles(output, invalid, "Nothing was tested.");

    report.unreached = [...bundles.values()].flatMap((it) => (it ? unreachedIn(it) : []));
    const ok =
      report.failures.length === 0 && !(options.failUnreached && report.unreached.length > 0);
    output.result({ ok, ...report }, linesOf(report));
    return ok ? EXIT.ok : EXIT.failed;
  },
};

function replay(recordings: Recordings, file: SourceFile, output: Output): ExitCode {
  const read = readBundleWithoutWarnings(file.text);
  if (!read.ok) return refuseFiles(output, [{ file, ...read }], "Nothing was replayed.");
  const calls = recordings.replay(read.bundle);
  const tools = tally(calls);
  const { count: conversations } = recordings;
  output.result(
    { conversations, ...countsOf(calls), tools, calls },
    tallyLines(tools, calls, conversations),
  );
  return EXIT.ok;
}

function bundlePath({ path }: SourceFile, named: string | undefined): string {
  const name = named ?? basename(path).replace(/\.test(\.\w+)$/, "$1");
  if (named === undefined && name === basename(path)) {
    const advice = "give it a `bundle` key, name it like countersign.test.yaml, or pass --bundle";
    throw new CliError("usage", `${path} does not say which bundle it tests; ${advice}`);
  }
  return isAbsolute(name) ? name : join(dirname(path), name);
}

function loadBundle(file: SourceFile, invalid: InvalidFile[]): TestedBundle | undefined {
  const read = readBundleWithoutWarnings(file.text);
  if (read.ok) {
    const { bundle } = read;
    return { file, policy: policyOf(compileBundle(bundle), 0), coverage: new Coverage(bundle) };
  }
  invalid.push({ file, problems: read.problems });
  return undefined;
}

function unreachedIn({ file, coverage }: TestedBundle): TestReport["unreached"] {
  const document = readDocument(file.text);
  if (!document.ok) return [];
  return coverage.unreached
    .map(({ name, path }) => ({
      file: file.path,
      ...document.locate(path, "value"),
      rule: name,
      path: formatPath(path),
    }))
    .sort(byPosition);
}

function linesOf({ passed, failures, unreached }: TestReport): Line[] {
  const place = ({ file, line, column }: Place): string => `${file}:${line}:${column}: `;
  const reach =
    unreached.length > 0
      ? `${counted(unreached.length, "rule")} not reached.`
      : "Every rule was reached.";
  return [
    ...failures.flatMap((it): Line[] => [
      [
        styled("bold", place(it)),
        styled(["bold", "red"], "failed"),
        `: ${it.case}, for ${it.principal}`,
      ],
      ["  expected  ", styled("green", it.expected)],
      ["  got       ", styled("red", it.got)],
      ...it.notes.map((note) => [styled("dim", `  ${note}`)]),
      "",
    ]),
    ...unreached.map((it) => [place(it), styled("yellow", "not reached"), `: ${it.rule}`]),
    ...(unreached.length > 0 ? [""] : []),
    `${passed} passed, ${failures.length} failed. ${reach}`,
  ];
}
