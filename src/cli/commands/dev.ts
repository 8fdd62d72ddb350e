import { InvalidArgumentError, Option } from "commander";
import * as z from "zod";
import { idSchema } from "../../core/protocol/parse.ts";
import { addVariableOptions } from "../bundle-file.ts";
import { type CliCommand, CliError, EXIT } from "../command.ts";
import { DEV_USER } from "../dev/accounts.ts";
import { LOOPBACK, loopbackUrl } from "../dev/loopback.ts";
import { serveBundle } from "../dev/serve.ts";
import { addNames } from "../options.ts";

function portOption(): Option {
  return new Option("--port <number>", "the local gateway's port")
    .default(8787)
    .argParser((text) => {
      if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
      throw new InvalidArgumentError("It must be a number from 0 to 65535");
    });
}

function parseId(text: string): string {
  const { error } = idSchema.safeParse(text);
  if (error) throw new InvalidArgumentError(`It ${error.issues[0]?.message}`);
  return text;
}

export const dev: CliCommand = {
  name: "dev",
  summary: "run a local gateway, issuer and console, and publish the bundle on each save",
  examples: ["countersign dev", "countersign dev policy.yaml --port 9000"],

  configure(command) {
    addVariableOptions(command)
      .argument("[file]", "the bundle, as YAML or JSON", "countersign.yaml")
      .addOption(portOption());
  },

  run: serveBundle,
};

const signInSchema = z.object({ issuers: z.array(z.object({ issuer: z.url() })) });
const tokenSchema = z.union([
  z.object({ access_token: z.string() }),
  z.object({ error_description: z.string() }),
]);

export const token: CliCommand = {
  name: "token",
  summary: "print a user's JWT for the gateway that `dev` is running",
  examples: ["countersign token", "countersign token --sub demo-manager --roles manager"],

  configure(command) {
    command
      .option("--sub <id>", "whom it names", parseId, DEV_USER)
      .option("--roles <names>", "their roles besides the defaults, with commas between", addNames)
      .addOption(portOption());
  },

  async run(command, output) {
    const { sub, roles, port } = command.opts<{ sub: string; roles?: string[]; port: number }>();
    const url = loopbackUrl(port);
    const signIn = await ask(`${url}/v1/sign-in`, signInSchema);
    const issuer = signIn?.issuers.find((it) => new URL(it.issuer).hostname === LOOPBACK)?.issuer;
    const body = JSON.stringify({ account: sub, roles: roles?.join() });
    const reply = issuer && (await ask(`${issuer}/demo/token`, tokenSchema, body));
    if (!reply) {
      const message = `\`countersign dev\` is not running at ${url}; start it, or pass its --port`;
      throw new CliError("unreachable", message);
    }
    if ("error_description" in reply) throw new CliError("usage", reply.error_description);
    output.result({ token: reply.access_token }, [reply.access_token]);
    return EXIT.ok;
  },
};

/** Undefined if whatever listens there answers otherwise. */
function ask<T>(url: string, schema: z.ZodType<T>, body?: string): Promise<T | undefined> {
  const method = body === undefined ? "GET" : "POST";
  return fetch(url, { method, body, redirect: "error", signal: AbortSignal.timeout(10_000) })
    .then(async (reply) => schema.parse(await reply.json()))
    .catch(() => undefined);
}
