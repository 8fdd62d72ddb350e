import * as z from "zod";
import { describeScope } from "../../core/protocol/pauses.ts";
import { type CliCommand, CliError, EXIT } from "../command.ts";
import { callGateway, listAll } from "../gateway.ts";
import { counted, type Line, styled } from "../output/text.ts";

const PATH = "/v1/admin/pauses";

const maybe = z.string().optional();
const pauseSchema = z.looseObject({
  ...{ name: z.string(), reason: z.string(), owner: z.string(), by: z.string(), since: z.string() },
  ...{ agent: maybe, tool: maybe, tenantId: maybe, principalId: maybe },
});
const changeSchema = z.object({
  policyVersion: z.number(),
  warnings: z.array(z.string()).default([]),
});

type Scope = { agent?: string; tool?: string; tenant?: string; principal?: string };

export const pause: CliCommand = {
  name: "pause",
  summary: "stop calls at once, whatever the policy says; with no name, list the pauses",
  examples: [
    'countersign pause incident-42 --agent assistant --reason "wrong refunds"',
    'countersign pause refunds --tool refund_order --tenant acme --reason "the bank is down"',
    "countersign pause",
  ],

  configure(command) {
    command
      .argument("[name]", "what to call it, for countersign unpause")
      .option("--reason <text>", "shown to the model and to users, and audited")
      .option("--agent <name>", "only this agent")
      .option("--tool <name>", "only this tool; runs then go on")
      .option("--tenant <id>", "only this tenant")
      .option("--principal <id>", "only this principal");
  },

  async run(command, output) {
    const [name] = command.args;
    const { reason, agent, tool, tenant, principal } = command.opts<Scope & { reason?: string }>();
    if (name === undefined) {
      // Whoever gave a scope meant to stop something, and must not be told that all went well.
      if ([reason, agent, tool, tenant, principal].some((it) => it !== undefined)) {
        throw new CliError(
          "usage",
          "nothing was paused: give the pause a name, as in countersign pause incident-42",
        );
      }
      const pauses = await listAll(PATH, "pauses", pauseSchema);
      output.result({ pauses }, [...pauses.map(lineOf), `${counted(pauses.length, "pause")}.`]);
      return EXIT.ok;
    }
    if (reason === undefined)
      throw new CliError("usage", "nothing was paused: say why, with --reason");
    const given = { reason, agent, tool, tenantId: tenant, principalId: principal };
    const request = { method: "PUT", path: pathOf(name), body: JSON.stringify(given) };
    const reply = await callGateway(request, changeSchema);
    const done = `Paused ${describeScope(given)}. To lift it: countersign unpause ${name}`;
    const warnings = reply.warnings.map((it): Line => [styled("yellow", "warning: "), it]);
    output.result({ name, ...reply }, [done, ...warnings]);
    return warnings.length > 0 ? EXIT.failed : EXIT.ok;
  },
};

export const unpause: CliCommand = {
  name: "unpause",
  summary: "lift a pause",
  examples: ["countersign unpause incident-42"],

  configure(command) {
    command
      .argument("<name>", "as countersign pause lists it")
      .option("--owner <tenant>", "for a pause that a tenant set itself");
  },

  async run(command, output) {
    const [name = ""] = command.args;
    const { owner } = command.opts<{ owner?: string }>();
    const query = owner === undefined ? "" : `?${new URLSearchParams({ tenant: owner })}`;
    const request = { method: "DELETE", path: pathOf(name) + query };
    const { policyVersion } = await callGateway(request, changeSchema);
    output.result({ name, policyVersion }, [`Lifted the pause ${name}.`]);
    return EXIT.ok;
  },
};

function pathOf(name: string): string {
  return `${PATH}/${encodeURIComponent(name)}`;
}

function lineOf(pause: z.output<typeof pauseSchema>): Line {
  const { since, name, owner, by, reason } = pause;
  const setter = owner === "tenant" ? `${by}, for the tenant` : by;
  return [styled("dim", `${since}  `), `${name}  ${describeScope(pause)}  by ${setter}: ${reason}`];
}
