/** A tenant's sealed events and their statements, from the gateway or from an export's folder. */
import { createReadStream } from "node:fs";
import { appendFile, readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import * as z from "zod";
import { lineOf, type SealStatus, sealStatusSchema } from "../../core/audit/chain.ts";
import type { Line, LogSource } from "../../tooling/audit/verify.ts";
import { CliError, EXIT } from "../command.ts";
import { callGateway, eachListed, tenantPath } from "../gateway.ts";
import { pagesOf } from "./pages.ts";

export const STATEMENTS_FILE = "checkpoints.jws";
const EVENTS_PER_FILE = 100_000;
const WRITE_LENGTH = 1024 * 1024;
const LONGEST_LINE = 8 * 1024 * 1024;
const READ_TRIES = 3;

export type SealedLog = Pick<LogSource, "statements" | "events">;

/** Runs `read` again if it failed because retention deleted the oldest events meanwhile. */
export async function readFromGateway<T extends { problems: unknown[] }>(
  tenant: string,
  read: (log: SealedLog) => Promise<T>,
): Promise<T & { through: string }> {
  let status = await statusOf(tenant);
  for (let tries = 1; ; tries++) {
    const { through, pruned } = status;
    const log = { statements: statementsAt(tenant, status), events: eventsAt(tenant, through) };
    const result = { ...(await read(log)), through };
    if (result.problems.length === 0) return result;
    status = await statusOf(tenant);
    if (status.pruned === pruned) return result;
    if (tries === READ_TRIES)
      throw new CliError(
        "unavailable",
        "the audit log is being pruned; try again in a few minutes",
      );
  }
}

async function statusOf(tenant: string): Promise<SealStatus> {
  const status = await callGateway({ path: `${tenantPath(tenant)}/audit/seal` }, sealStatusSchema);
  if (status.sealing) return status;
  const message =
    "this gateway does not seal its audit log; make a key with `countersign audit keygen`, and set AUDIT_SIGNING_KEY";
  throw new CliError("capability_unavailable", message);
}

async function* statementsAt(
  tenant: string,
  { through, statements }: SealStatus,
): AsyncGenerator<Line> {
  if (statements.pruned) yield { text: statements.pruned, where: "the pruned statement" };
  let count = 0;
  const path = `${tenantPath(tenant)}/audit/checkpoints?through=${through}`;
  for await (const text of eachListed(path, "checkpoints", z.string()))
    yield { text, where: `checkpoint ${++count}` };
  if (statements.end) yield { text: statements.end, where: "the end of the log" };
}

async function* eventsAt(tenant: string, through: string): AsyncGenerator<Line> {
  for await (const { events } of pagesOf({
    tenant,
    query: { through },
    limit: Infinity,
    follow: false,
  })) {
    for (const event of events) yield { text: lineOf(event), where: `${event.id} at ${event.at}` };
  }
}

/** The statements come last, so that an export that was interrupted does not verify. */
export async function writeExport(
  folder: string,
  { events, statements }: SealedLog,
): Promise<void> {
  await writeLines(events, (n) =>
    join(folder, `events-${String(Math.floor(n / EVENTS_PER_FILE) + 1).padStart(6, "0")}.ndjson`),
  );
  await writeLines(statements, () => join(folder, STATEMENTS_FILE));
}

async function writeLines(
  lines: AsyncIterable<Line>,
  pathOf: (index: number) => string,
): Promise<void> {
  let [path, text, index] = [pathOf(0), "", 0];
  for await (const line of lines) {
    const next = pathOf(index++);
    if (next !== path || text.length > WRITE_LENGTH) {
      await appendFile(path, text);
      [path, text] = [next, ""];
    }
    text += `${line.text}\n`;
  }
  await appendFile(path, text);
}

export async function readExport(folder: string): Promise<SealedLog> {
  const names = (await readdir(folder)).sort();
  // A copy made on macOS has a `._` file beside each one.
  const eventFiles = names.filter((name) => name.endsWith(".ndjson") && !name.startsWith("._"));
  if (eventFiles.length === 0 && !names.includes(STATEMENTS_FILE)) {
    throw new CliError(
      "file",
      `${folder} is not an export: it has no ${STATEMENTS_FILE}`,
      EXIT.failed,
    );
  }
  return {
    statements: linesOf(
      folder,
      names.filter((name) => name === STATEMENTS_FILE),
    ),
    events: linesOf(folder, eventFiles),
  };
}

/** A byte order mark, CRLF and empty lines are not part of what is signed. */
export async function* linesOf(folder: string, names: string[]): AsyncGenerator<Line> {
  for (const name of names) {
    let [number, rest] = [0, ""];
    const take = function* (lines: string[]): Generator<Line> {
      for (const line of lines) {
        const text = line.replace(++number === 1 ? /^\uFEFF|\r$/g : /\r$/, "");
        if (text !== "") yield { text, where: `${name}:${number}` };
      }
    };
    // Not `readline`, which also ends a line at U+2028, and JSON may hold that.
    for await (const chunk of createReadStream(resolve(folder, name), "utf8")) {
      const lines = (rest + chunk).split("\n");
      rest = lines.pop() ?? "";
      if (rest.length > LONGEST_LINE) {
        throw new CliError(
          "too_large",
          `${name}:${number + 1} is longer than any event`,
          EXIT.failed,
        );
      }
      yield* take(lines);
    }
    yield* take([rest]);
  }
}
