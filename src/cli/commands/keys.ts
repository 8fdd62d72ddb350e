import { Argument } from "commander";
import * as z from "zod";
import { parseDuration } from "../../core/protocol/time.ts";
import { type CliCommand, CliError, EXIT } from "../command.ts";
import { callGateway, listAll, tenantPath } from "../gateway.ts";
import { type Output, remark } from "../output/output.ts";
import { counted } from "../output/text.ts";

const keySchema = z.looseObject({
  ...{ id: z.string(), principalId: z.string(), agent: z.string() },
  expiresAt: z.string().optional(),
});
const timeSchema = z.iso.datetime({ offset: true }).optional();

interface Options {
  tenant: string;
  principal?: string;
  agent?: string;
  expires?: string;
  json?: true;
}

export const keys: CliCommand = {
  name: "keys",
  summary: "create, list or revoke the keys with which programs act for a principal",
  examples: [
    "countersign keys create --tenant acme --principal nightly-owner --agent payouts --expires 2160h",
    "countersign keys list --tenant acme",
    "countersign keys revoke key_0a1b --tenant acme",
  ],

  configure(command) {
    command
      .addArgument(
        new Argument("[action]", "what to do")
          .choices(["create", "list", "revoke"])
          .default("list"),
      )
      .argument("[id]", "the key to revoke")
      .option("--tenant <id>", "whose keys", "default")
      .option("--principal <id>", "whom a new key acts for")
      .option("--agent <name>", "the one agent or router that takes a new key")
      .option(
        "--expires <time>",
        "an ISO 8601 time, or a duration such as 720h; the default is never",
      );
  },

  async run(command, output) {
    const [action, id] = command.args;
    const options = command.opts<Options>();
    const path = `${tenantPath(options.tenant)}/keys`;
    if (action === "create") await create(path, options, output);
    else if (action === "revoke") await revoke(path, id, output);
    else await list(path, options, output);
    return EXIT.ok;
  },
};

async function create(path: string, options: Options, output: Output): Promise<void> {
  const { principal: principalId, agent, expires } = options;
  if (principalId === undefined || agent === undefined) {
    throw new CliError("usage", "a new key needs --principal and --agent");
  }
  const ms = parseDuration(expires ?? "");
  if (ms === undefined && !timeSchema.safeParse(expires).success) {
    const duration = "a duration in h, m or s, such as 2160h for 90 days";
    const time = "an ISO 8601 time, such as 2030-01-31T09:00:00Z";
    throw new CliError("usage", `--expires must be ${duration}, or ${time}`);
  }
  const expiresAt = ms === undefined ? expires : new Date(Date.now() + ms).toISOString();
  const body = JSON.stringify({ principalId, agent, expiresAt });
  const reply = z.object({ id: z.string(), key: z.string() });
  const created = await callGateway({ method: "POST", path, body }, reply);
  // Alone on standard output, so that it can be piped into a secret store.
  output.result(created, [created.key]);
  if (!options.json) remark(`Created ${created.id}. The key is shown only this once.`);
}

async function revoke(path: string, id: string | undefined, output: Output): Promise<void> {
  if (id === undefined)
    throw new CliError("usage", "give the id of the key, as countersign keys lists it");
  await callGateway({ method: "DELETE", path: `${path}/${encodeURIComponent(id)}` }, z.object({}));
  output.result({ id }, [`Revoked ${id}. Its runs are ended, and its deferred calls denied.`]);
}

async function list(path: string, { tenant }: Options, output: Output): Promise<void> {
  const all = await listAll(path, "keys", keySchema);
  const lines = all.map(
    ({ id, principalId, agent, expiresAt = "never" }) =>
      `${id}  ${principalId}  ${agent}  expires ${expiresAt}`,
  );
  output.result({ keys: all }, [
    ...lines,
    `${counted(all.length, "key")} of the tenant "${tenant}".`,
  ]);
}
