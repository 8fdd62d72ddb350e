/** `countersign dev`: a local gateway that publishes one bundle on each save. */

import { unwatchFile, watchFile } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Command } from "commander";
import { readBundle } from "../../tooling/lint/index.ts";
import { readBundleFile } from "../bundle-file.ts";
import { CliError, EXIT, type ExitCode } from "../command.ts";
import { refuseBundle, sendBundle } from "../commands/publish.ts";
import type { SourceFile } from "../files.ts";
import { type Output, remark } from "../output/output.ts";
import { problemLines } from "../output/problems.ts";
import { type Line, styled, warningLine } from "../output/text.ts";
import { PACKAGE_ROOT } from "../own-package.ts";
import { accountsFor, DEV_USER } from "./accounts.ts";
import {
  claimPort,
  interruption,
  type LocalGateway,
  openLocalGateway,
  untilInterrupted,
} from "./local-gateway.ts";
import { findGaps, secretsFor, variablesFor } from "./variables.ts";
import { findWrangler, writeEnvFile } from "./wrangler.ts";

const STATE = ".wrangler/countersign";
const WATCH = { interval: 250 };

type Checked = { file: SourceFile } & Extract<ReturnType<typeof readBundle>, { ok: true }>;

export async function serveBundle(command: Command, output: Output): Promise<ExitCode> {
  const path: string = command.processedArgs[0];
  const options = command.opts<{ port: number; envFile?: string }>();

  async function check(): Promise<Checked | undefined> {
    const file = await readBundleFile(path, command);
    const read = readBundle(file.text);
    if (read.ok) return { file, ...read };
    refuseBundle(output, file, read.problems);
    return undefined;
  }

  const first = await check();
  if (!first) return EXIT.failed;
  let { bundle } = first;
  const port = await claimPort(options.port, "choose another with --port");
  const folder = join(STATE, String(port));
  await mkdir(folder, { recursive: true });
  // It holds keys, in a project whose own .gitignore may not know it.
  await writeFile(join(STATE, ".gitignore"), "*\n");

  const wranglerCli = await findWrangler(resolve(STATE));
  const interrupted = interruption();
  remark("Starting a gateway and a demo issuer");
  const gateway = await openLocalGateway({
    folder: resolve(folder),
    port,
    wranglerCli,
    assets: join(PACKAGE_ROOT, "public"),
    accounts: { tenant: "default", list: () => accountsFor(bundle), isOpen: true },
    signal: interrupted,
  });
  const publish = publisherTo(gateway, join(folder, "backend.env"), output);

  async function republish(): Promise<void> {
    const checked = await check();
    if (!checked || interrupted.aborted) return;
    await publish(checked);
    bundle = checked.bundle;
  }

  let publishing = publish(first);
  function onSave(): void {
    publishing = publishing
      .then(republish)
      .catch(({ code = "internal", message }) => output.fail({ code, message }));
  }
  const started = publishing;
  const watched = [path, ".dev.vars", ...(options.envFile ? [options.envFile] : [])];
  // By name, since editors save by renaming a new file over the old one.
  for (const it of watched) watchFile(it, WATCH, (now) => now.isFile() && onSave());
  try {
    await started;
    await untilInterrupted(interrupted, gateway.ended);
  } catch (error) {
    if (error instanceof CliError) throw error;
    if (!interrupted.aborted) throw new CliError("gateway", (error as Error).message);
  } finally {
    for (const it of watched) unwatchFile(it);
    await publishing.catch(() => {});
    await gateway.stop();
  }
  return EXIT.ok;
}

/** It prints the variables at first, and again whenever a bundle changes which there are. */
function publisherTo(
  gateway: LocalGateway,
  envFile: string,
  output: Output,
): (checked: Checked) => Promise<void> {
  const { url, adminToken } = gateway;
  let printed = "";
  return async ({ file, bundle, problems }) => {
    const secrets = await secretsFor(bundle, gateway);
    await gateway.serve(secrets);
    const policyVersion = await sendBundle(file, { url, token: adminToken });
    const variables = await variablesFor(bundle, secrets, gateway);
    await writeEnvFile(envFile, variables);

    const warnings = findGaps(bundle, secrets);
    const shape = withoutToken(variables);
    output.result({ url, policyVersion, problems, warnings, variables, adminToken }, [
      ...problemLines(file, problems),
      ...warnings.map(warningLine),
      `Published ${file.path} as version ${policyVersion}.`,
      ...(shape === printed ? [] : instructions(gateway, variables, envFile)),
    ]);
    printed = shape;
  };
}

/** The token is signed anew each time. */
function withoutToken(variables: Record<string, string>): string {
  return JSON.stringify(variables).replaceAll(variables.USER_TOKEN ?? "", "");
}

function instructions(
  { url, adminToken }: LocalGateway,
  variables: Record<string, string>,
  envFile: string,
): Line[] {
  return [
    "",
    `For your backend, with a token of ${DEV_USER}. They are in ${envFile} too:`,
    ...Object.entries(variables).map(([name, value]) => `  ${name}=${value}`),
    "For the command line, beside COUNTERSIGN_URL:",
    `  COUNTERSIGN_TOKEN=${adminToken}`,
    "",
    ["Answer approval requests in the console: ", styled("bold", `${url}/console/`)],
    "Each save is published. Ctrl-C stops everything.",
  ];
}
