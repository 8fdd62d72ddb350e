/** `audit keygen`, `audit export` and `audit verify`. */
import type { KeyObject } from "node:crypto";
import { mkdir, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { type LogSource, type Verification, verifyLog } from "../../tooling/audit/verify.ts";
import { generateKeys, openStatement, readPublicKey, readStatement } from "../audit/keys.ts";
import { pagesOf } from "../audit/pages.ts";
import {
  linesOf,
  readExport,
  readFromGateway,
  STATEMENTS_FILE,
  writeExport,
} from "../audit/sealed-log.ts";
import { type CliCommand, CliError, EXIT } from "../command.ts";
import { addNames } from "../options.ts";
import { remark } from "../output/output.ts";
import { counted, type Line, styled } from "../output/text.ts";

export const keygen: CliCommand = {
  name: "keygen",
  summary: "make the key that seals the log",
  examples: ["countersign audit keygen", "countersign audit keygen --json"],

  async run(_command, output) {
    const keys = generateKeys();
    output.result(keys, [
      "The secret AUDIT_SIGNING_KEY. Give it to `npx wrangler secret put AUDIT_SIGNING_KEY`, and keep no copy:",
      `  ${keys.privateKey}`,
      "",
      "Its public key, for `countersign audit verify --key`. Keep it, and give it to your auditors:",
      `  ${keys.publicKey}`,
    ]);
    return EXIT.ok;
  },
};

export const exportLog: CliCommand = {
  name: "export",
  summary: "write a tenant's sealed events, with their signed checkpoints",
  examples: ["countersign audit export --tenant acme --out acme-2026-12"],

  configure(command) {
    command
      .option("--tenant <id>", "whose log; '*' has the changes to the bundle", "default")
      .requiredOption("--out <folder>", "a new or empty folder");
  },

  async run(command, output) {
    const { tenant, out } = command.opts<{ tenant: string; out: string }>();
    await mkdir(out, { recursive: true });
    if ((await readdir(out)).length > 0) {
      throw new CliError(
        "file",
        `${out} is not empty; an earlier export is evidence, so choose a new folder`,
      );
    }
    async function clear(): Promise<void> {
      for (const name of await readdir(out)) await rm(join(out, name));
    }
    const { events, pruned, problems } = await readFromGateway(tenant, async (log) => {
      await clear();
      await writeExport(out, log);
      return verifyLog({ ...(await readExport(out)), open: async (jws) => readStatement(jws) });
    }).catch(async (error: unknown) => {
      // A part of an export would look like a log that was cut short.
      await clear();
      throw error;
    });
    if (problems.length > 0)
      remark("These events do not match their checkpoints. `countersign audit verify` says where.");
    output.result({ tenant, out, events, pruned, matches: problems.length === 0 }, [
      `Wrote ${counted(events, "sealed event")} of the tenant "${tenant}" to ${out}.`,
    ]);
    return EXIT.ok;
  },
};

export const verify: CliCommand = {
  name: "verify",
  summary: "check an export, or the live log, against its signed checkpoints",
  examples: [
    "countersign audit verify acme-2026-12 --key $PUBLIC_KEY",
    `countersign audit verify --tenant acme --key $PUBLIC_KEY --checkpoint acme-2026-11/${STATEMENTS_FILE}`,
  ],

  configure(command) {
    command
      .argument("[folder]", "an export; without it, the gateway's log is checked")
      .option("--tenant <id>", "whose log (default: the export's, or else default)")
      .requiredOption("--key <key>", "a public key; give each that has sealed this log", addNames)
      .option(
        "--checkpoint <file>",
        `an earlier export's ${STATEMENTS_FILE}, which shows a tail that was cut`,
      );
  },

  async run(command, output) {
    const options = command.opts<{ tenant?: string; key: string[]; checkpoint?: string }>();
    const [folder] = command.processedArgs;
    const keys = options.key.map(readPublicKey);
    const kept =
      options.checkpoint === undefined ? undefined : await readKept(options.checkpoint, keys);
    const checks = { kept, open: (jws: string) => openStatement(jws, keys) };
    const result =
      folder === undefined
        ? await verifyLive(options.tenant ?? "default", checks)
        : await verifyLog({ ...(await readExport(folder)), ...checks, tenant: options.tenant });
    const ok = result.problems.length === 0;
    if (ok && result.events + result.pruned === 0) throw nothingToVerify(result);
    output.result(
      { ok, ...result },
      ok ? proofLines(result, kept !== undefined) : problemLines(result),
    );
    return ok ? EXIT.ok : EXIT.failed;
  },
};

type Result = Verification & { unsealed?: number };

async function verifyLive(
  tenant: string,
  checks: Pick<LogSource, "kept" | "open">,
): Promise<Result> {
  const { through, ...result } = await readFromGateway(tenant, (log) =>
    verifyLog({ ...log, ...checks, tenant }),
  );
  let unsealed = 0;
  for await (const { events } of pagesOf({
    tenant,
    query: { after: through },
    limit: Infinity,
    follow: false,
  })) {
    unsealed += events.length;
  }
  return { ...result, unsealed };
}

/** The last statement of the file, which covers all before it. */
async function readKept(path: string, keys: KeyObject[]): Promise<LogSource["kept"]> {
  let last = "";
  for await (const { text } of linesOf(".", [path])) last = text;
  const statement = await openStatement(last, keys);
  if (typeof statement !== "string" && statement.type !== "pruned") return statement;
  throw new CliError(
    "file",
    `${path}: ${typeof statement === "string" ? statement : "it has no checkpoint"}`,
  );
}

function nothingToVerify({ tenant, unsealed }: Result): CliError {
  const advice = unsealed
    ? `it has ${counted(unsealed, "event")} waiting to be sealed, so try again in a minute`
    : "check the spelling of --tenant; if it is right and the tenant had events, they were removed";
  return new CliError(
    "not_found",
    `there is nothing to verify: the tenant "${tenant}" has no sealed event; ${advice}`,
  );
}

function problemLines({ problems }: Result): Line[] {
  return [
    ...problems.map(({ where, message }): Line => [styled("bold", `${where}: `), message]),
    [styled(["bold", "red"], "Not verified"), ": this is not the log that was sealed."],
  ];
}

function proofLines(result: Result, hasKept: boolean): Line[] {
  const { tenant, events, pruned, prunedBefore, sealedAt, readAt, unsealed } = result;
  return [
    [
      styled(["bold", "green"], "Verified"),
      ` ${counted(events, "event")} of the tenant "${tenant}", as of ${readAt}.`,
    ],
    ...(sealedAt ? [`The last checkpoint was signed at ${sealedAt}.`] : []),
    ...(pruned > 0
      ? [`Retention has deleted ${counted(pruned, "event")} from before ${prunedBefore}.`]
      : []),
    ...(unsealed
      ? [`Not sealed yet, and so not checked: ${counted(unsealed, "later event")}.`]
      : []),
    hasKept
      ? "The chain passes through the kept checkpoint."
      : "To rule out a tail that was cut, pass an earlier export's --checkpoint.",
  ];
}
