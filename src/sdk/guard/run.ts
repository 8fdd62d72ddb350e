import { toErrorBody } from "../../core/protocol/errors.ts";
import type { OpenedRun } from "../../core/protocol/runs.ts";
import { lastOf } from "../execution/output.ts";
import { type DiscoverOptions, discover } from "./discover.ts";
import type { Edited } from "./edited.ts";
import { executeOnRelease, type ToolCall } from "./execute.ts";
import { type Gateway, gatewayAt, send } from "./gateway.ts";
import { LINK, type Link, untilEnded } from "./link.ts";
import { readOpenedRun } from "./replies.ts";

/** One turn of an agent, as its backend sees it. */
export interface Run {
  /** Those of the tools that this person's agent may see. No other tool can be called. */
  discover(tools: string[], options?: DiscoverOptions): Promise<string[]>;

  /** Waits for the call's release, then executes it once. Throws `CallDeniedError` otherwise. */
  call<Input, Output>(
    call: ToolCall<Input>,
    execute: (input: Input) => Output | PromiseLike<Output>,
  ): Promise<Output | Edited<Output>>;

  /** `call` for a tool that streams. The last value is its result. */
  stream<Input, Output>(
    call: ToolCall<Input>,
    execute: (input: Input) => AsyncIterable<Output>,
  ): AsyncGenerator<Output | Edited<Output>, void>;

  /** Opens a run of one of this agent's `delegates`, which has its own tools and gates. */
  child(agent: string): Promise<OwnedRun>;

  readonly [LINK]: Link;
}

/** A run that the backend opened, and so must end. */
export interface OwnedRun extends Run, AsyncDisposable {
  /** The `runId` of this run's frames and audit events. */
  readonly id: string;
  /** Denies the calls that are waiting, and any new one. Never throws; safe to call twice. */
  end(): Promise<void>;
}

export function createRun(link: Link): Run {
  return {
    [LINK]: link,
    discover: async (tools, options) => (await discover(link, tools, options)).listed,
    call: (call, execute) =>
      lastOf(
        executeOnRelease(link, call, async function* (input) {
          yield await execute(input);
        }),
      ),
    stream: (call, execute) => executeOnRelease(link, call, (input) => execute(input)),
    async child(agent) {
      const request = { path: "/v1/run/children", body: JSON.stringify({ agent }) };
      const opened = readOpenedRun(await send(link.gateway, request));
      return ownRun(link.gateway.url, agent, opened, { parent: link });
    },
  };
}

/** Aborting `signal` ends the run. The gateway itself ends a child with its `parent`. */
export async function ownRun(
  url: string,
  agent: string,
  { runId, runToken }: OpenedRun,
  { signal, parent }: { signal?: AbortSignal | undefined; parent?: Link },
): Promise<OwnedRun> {
  const gateway = gatewayAt(url, runToken);
  const own = new AbortController();
  let ending: Promise<void> | undefined;
  function end(): Promise<void> {
    signal?.removeEventListener("abort", end);
    own.abort();
    ending ??= endAtGateway(gateway);
    return ending;
  }

  signal?.addEventListener("abort", end);
  if (signal?.aborted) {
    await end();
    throw signal.reason;
  }
  const ended = untilEnded(parent, own.signal);
  return { ...createRun({ gateway, agent, ended }), id: runId, end, [Symbol.asyncDispose]: end };
}

async function endAtGateway(gateway: Gateway): Promise<void> {
  try {
    await send(gateway, { method: "DELETE", path: "/v1/run" });
  } catch (error) {
    const { code, message } = toErrorBody(error);
    // An expired run token means that the run is over already.
    if (code === "unauthorized") return;
    console.warn(`countersign: a run stays open until its runTimeout: ${message}`);
  }
}
