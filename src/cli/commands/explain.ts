import type { Command } from "commander";
import type { Problem } from "../../core/bundle/read.ts";
import { compileTenantPolicy, readTenantPolicy } from "../../core/bundle/tenant-policy.ts";
import { compileBundle, policyOf } from "../../core/policy/compile.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { checkWith } from "../../core/protocol/parse.ts";
import { explain as explainCase } from "../../tooling/explain/explain.ts";
import {
  requireKnownCall,
  requireKnownTotals,
  type TestCase,
  testCaseSchema,
} from "../../tooling/explain/test-case.ts";
import {
  type ExplanationEntry,
  type ExplanationText,
  inWords,
  type Tone,
} from "../../tooling/explain/words.ts";
import { readBundle } from "../../tooling/lint/index.ts";
import { addVariableOptions, readBundleFile } from "../bundle-file.ts";
import { type CliCommand, CliError, EXIT, type ExitCode } from "../command.ts";
import { readSource, type SourceFile } from "../files.ts";
import { addNames, parseJsonOption as json } from "../options.ts";
import type { Output } from "../output/output.ts";
import { problemLines } from "../output/problems.ts";
import { counted, type Line, type Style, styled } from "../output/text.ts";

/** The option behind each part of a test case, the more exact paths first. */
const OPTION_AT = Object.entries({
  "principal.id": "--principal",
  "principal.tenantId": "--tenant",
  "call.resource.attributes": "--resource-attributes",
  "call.resource.tenantId": "--resource-tenant",
  "call.resource": "--resource",
  "call.toolCallId": "--call-id",
  "principal.": "--",
  "call.": "--",
  "": "--",
});

export const explain: CliCommand = {
  name: "explain",
  summary: "say why a principal gets a decision, rule by rule",
  examples: [
    `countersign explain --roles support --tool refund_order --input '{"orderId":"A1","amount":240}'`,
    `countersign explain --action read --resource order:A1 --resource-attributes '{"region":"eu"}'`,
  ],

  configure(command) {
    addVariableOptions(command)
      .argument("[file]", "the bundle, as YAML or JSON", "countersign.yaml")
      .option("--tenant-policy <file>", "a tenant's restrictions, to apply as well")
      .option("--principal <id>", "who asks", "somebody")
      .option("--tenant <id>", "their tenant", "default")
      .option("--roles <names>", "their roles besides the defaults, with commas between", addNames)
      .option("--attributes <json>", "their membership's attributes", json)
      .option("--claims <json>", "their token's claims", json)
      .option("--agent <name>", "the agent that acts; for a tool, the default agent if left out")
      .option("--tool <name>", "the tool that is called")
      .option("--input <json>", "its arguments (default: {})", json)
      .option("--call-id <id>", "what conditions see as tool.id (default: call_1)")
      .option("--facts <json>", "what the backend looked up (default: {})", json)
      .option(
        "--results <json>",
        'earlier calls, oldest first: [{"tool", "input", "output"}]',
        json,
      )
      .option("--totals <json>", "the totals so far, by name (default: each 0)", json)
      .option("--history <json>", '{"untrusted": true, "tools": [...]} (default: none)', json)
      .option("--action <name>", "instead of a tool: an action on --resource")
      .option("--resource <type[:id]>", "the resource that is acted on")
      .option("--resource-attributes <json>", "its attributes", json)
      .option("--resource-tenant <id>", "its tenant, if it is not the principal's")
      .option("--now <time>", "as 2026-12-01T09:30:00Z (default: the present)");
  },

  async run(command, output) {
    const testCase = testCaseOf(command);
    const file = await readBundleFile(command.processedArgs[0], command);
    const read = readBundle(file.text);
    if (!read.ok) return refuse(output, file, read.problems);

    const { tenantPolicy: path } = command.opts<{ tenantPolicy?: string }>();
    const tenantFile =
      path === undefined ? undefined : await readSource(path, LIMITS.tenantPolicyBytes);
    const tenant = tenantFile && readTenantPolicy(tenantFile.text, read.bundle);
    if (tenantFile && tenant?.ok === false) return refuse(output, tenantFile, tenant.problems);

    const restrictions = tenant?.ok ? compileTenantPolicy(tenant.policy) : undefined;
    const policy = policyOf(compileBundle(read.bundle), 0, restrictions);
    requireKnownCall(policy.bundle, testCase.call);
    requireKnownTotals(policy.bundle, testCase.totals);
    const explanation = explainCase(policy, testCase, Date.now());
    output.result(explanation, explanationLines(inWords(explanation)));
    return EXIT.ok;
  },
};

function testCaseOf(command: Command): TestCase {
  const given = command.opts();
  const [, type, id] = /^([^:]*)(?::(.*))?$/s.exec(given.resource ?? "") ?? [];
  const hasResource = given.resource ?? given.resourceAttributes ?? given.resourceTenant;
  const checked = checkWith(testCaseSchema, {
    principal: {
      ...{ id: given.principal, tenantId: given.tenant, roles: given.roles },
      ...{ attributes: given.attributes?.value, claims: given.claims?.value },
    },
    call: {
      ...{ agent: given.agent, tool: given.tool, input: given.input?.value },
      ...{ toolCallId: given.callId, action: given.action },
      resource: hasResource && {
        ...{ type, id, tenantId: given.resourceTenant },
        attributes: given.resourceAttributes?.value,
      },
    },
    ...{ facts: given.facts?.value, totals: given.totals?.value, history: given.history?.value },
    results: given.results?.value,
    now: given.now,
  });
  if (checked.ok) return checked.value;
  const problems = checked.problems.map(({ path, message }) => {
    if (path === "call") return "give either --tool with its --input, or --action and --resource";
    const [part = "", option = ""] = OPTION_AT.find(([prefix]) => path.startsWith(prefix)) ?? [];
    return `${path.replace(part, option).replace(".", " ")}: ${message}`;
  });
  throw new CliError("usage", `${problems.join("; ")}; --help shows the usage`);
}

function refuse(output: Output, file: SourceFile, problems: Problem[]): ExitCode {
  const summary = `${counted(problems.length, "problem")}. Nothing was explained.`;
  output.result({ problems }, [...problemLines(file, problems), summary]);
  return EXIT.failed;
}

const STYLES = {
  allows: "green",
  asks: "yellow",
  denies: "red",
  neutral: "dim",
} satisfies Record<Tone, Style>;

/** An explanation for a terminal. The outcome comes last, next to the prompt. */
function explanationLines({ title, sections, outcome }: ExplanationText): Line[] {
  return [
    title,
    ...sections.flatMap(({ title, entries, notes }): Line[] => [
      "",
      [styled("bold", title)],
      ...entries.flatMap(entryLines),
      ...notes.map((note) => `  ${note}`),
    ]),
    "",
    [styled(["bold", STYLES[outcome.tone]], outcome.name), `: ${outcome.says}`],
  ];
}

function entryLines({ name, says, tone, when, saw = [] }: ExplanationEntry): Line[] {
  const condition = when?.split(/\r?\n/) ?? [];
  return [
    [`  ${name}: `, styled(STYLES[tone], says)],
    ...condition.map((line, index) => [
      styled("dim", index === 0 ? "    when " : "         "),
      line,
    ]),
    ...saw.map((it) => [styled("dim", "    saw  "), `${it.name} = ${it.value}`]),
  ];
}
