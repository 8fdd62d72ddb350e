import { Argument } from "commander";
import * as z from "zod";
import { KNOWN_OUTCOMES } from "../../core/protocol/outcomes.ts";
import { type CliCommand, EXIT } from "../command.ts";
import { callGateway, listAll, tenantPath } from "../gateway.ts";
import { counted, type Line, styled } from "../output/text.ts";

const callSchema = z.looseObject({
  callId: z.string(),
  tool: z.string(),
  principalId: z.string(),
  since: z.string(),
  input: z.unknown().optional(),
});

type ListedCall = z.output<typeof callSchema>;

export const unknown: CliCommand = {
  name: "unknown",
  summary: "list the calls that were released and may or may not have run",
  examples: ["countersign unknown --tenant acme"],

  configure(command) {
    command.option("--tenant <id>", "whose calls", "default");
  },

  async run(command, output) {
    const { tenant } = command.opts<{ tenant: string }>();
    const calls = await listAll(`${tenantPath(tenant)}/calls?state=unknown`, "calls", callSchema);
    const summary = `${counted(calls.length, "call")} of the tenant "${tenant}" with an unknown outcome.`;
    const advice = calls.length > 0 ? " Find out how each ended, then run countersign settle." : "";
    output.result({ calls }, [...calls.map(lineOf), summary + advice]);
    return EXIT.ok;
  },
};

function lineOf({ since, callId, principalId, tool, input }: ListedCall): Line {
  const audited = input === undefined ? "" : `  ${JSON.stringify(input)}`;
  return [styled("dim", `${since}  `), `${callId}  ${principalId}  ${tool}${audited}`];
}

export const settle: CliCommand = {
  name: "settle",
  summary: "record how a call with an unknown outcome ended",
  examples: ['countersign settle call_0a1b succeeded --tenant acme --note "on the bank statement"'],

  configure(command) {
    command
      .argument("<callId>", "as countersign unknown lists it")
      .addArgument(new Argument("<outcome>", "what you found").choices(KNOWN_OUTCOMES))
      .option("--tenant <id>", "whose call", "default")
      .option("--note <text>", "for the audit log");
  },

  async run(command, output) {
    const [callId = "", outcome] = command.args;
    const { tenant, note } = command.opts<{ tenant: string; note?: string }>();
    const path = `${tenantPath(tenant)}/calls/${encodeURIComponent(callId)}/outcome`;
    await callGateway(
      { method: "POST", path, body: JSON.stringify({ outcome, note }) },
      z.undefined(),
    );
    output.result({ callId, outcome }, [`Recorded that ${callId} ended as ${outcome}.`]);
    return EXIT.ok;
  },
};
