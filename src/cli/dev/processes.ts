import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { extname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { PACKAGE_ROOT } from "../own-package.ts";

const LIFELINE = new URL(`lifeline${extname(import.meta.filename)}`, import.meta.url).href;
const STOP_WITHIN_MS = 5000;
const READY_WITHIN_MS = 90_000;

/** The arguments of a `node` process. */
export interface Command {
  /** What messages call it, such as "the gateway". */
  name: string;
  args: string[];
  /** Default: the top of this package. */
  cwd?: string;
  env?: Record<string, string>;
}

export interface Service {
  name: string;
  /** Aborts when the process has ended, with an error that says how. */
  ended: AbortSignal;
  stop(): Promise<void>;
}

/** Runs a command to its end. Its output is shown only if it fails. */
export async function runStep(
  { name, args, cwd = PACKAGE_ROOT, env }: Command,
  signal?: AbortSignal,
): Promise<void> {
  const step = promisify(execFile)(process.execPath, args, {
    cwd,
    env: { ...process.env, ...env },
    signal,
  });
  step.child.stdin?.end();
  await step.catch(({ stdout, stderr }: { stdout: string; stderr: string }) => {
    signal?.throwIfAborted();
    throw new Error(`${name} failed:\n${stdout}${stderr}`.trim());
  });
}

/** Starts a command in a process group of its own, so that its children end with it. */
export function startService({ name, args, cwd = PACKAGE_ROOT, env }: Command): Service {
  const child = spawn(process.execPath, ["--import", LIFELINE, ...args], {
    cwd,
    env: { ...process.env, ...env },
    stdio: ["pipe", "inherit", "inherit"],
    detached: true,
  });

  function killGroup(): void {
    try {
      if (child.pid !== undefined) process.kill(-child.pid, "SIGKILL");
    } catch {
      // Nothing was left in the group.
    }
  }

  const ended = new AbortController();
  const exit = once(child, "exit").then(
    ([code, signal]) => {
      killGroup();
      ended.abort(new Error(`${name} stopped (${signal ?? `exit code ${code}`})`));
    },
    (error: Error) => ended.abort(new Error(`${name} did not start: ${error.message}`)),
  );

  return {
    name,
    ended: ended.signal,
    async stop(): Promise<void> {
      child.kill("SIGTERM");
      const deadline = setTimeout(killGroup, STOP_WITHIN_MS);
      await exit;
      clearTimeout(deadline);
    },
  };
}

/** Waits for the service's first HTTP reply, whatever its status. */
export async function firstReply(
  service: Service,
  url: string,
  cancel?: AbortSignal,
): Promise<Response> {
  const timeout = AbortSignal.timeout(READY_WITHIN_MS);
  const signal = AbortSignal.any([service.ended, timeout, ...(cancel ? [cancel] : [])]);
  while (!signal.aborted) {
    const reply = await fetch(url, { signal }).catch(() => sleep(100));
    if (reply) return reply;
  }
  if (!timeout.aborted) throw signal.reason;
  throw new Error(`${service.name} did not answer at ${url} within ${READY_WITHIN_MS / 1000} s`);
}
