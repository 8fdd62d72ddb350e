import { CountersignError, toErrorBody } from "../../core/protocol/errors.ts";
import { BACKEND_KEY_HEADER, type OpenedRun, RUN_TOKEN_HEADER } from "../../core/protocol/runs.ts";
import { executeOnRelease, type Facts, type ToolCall } from "./execute.ts";
import {
  type DiscoveredTools,
  type GatewayEndpoint,
  gatewayAt,
  gatewayUrl,
  LINK,
  type RunLink,
  readCatalog,
  readOpenedRun,
  requireSetting,
  send,
  untilEnded,
} from "./gateway.ts";
import { type Edited, lastOf } from "./tool-io.ts";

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

  readonly [LINK]: RunLink;
}

/** A run that the backend opened, and so must end. */
export interface OwnedRun extends Run, AsyncDisposable {
  /** The `runId` of this run's frames and audit events. */
  readonly id: string;
  /** Denies the calls that are waiting, and any new one. Never throws; safe to call twice. */
  end(): Promise<void>;
}

function createRun(link: RunLink): Run {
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
async function ownRun(
  url: string,
  agent: string,
  { runId, runToken }: OpenedRun,
  { signal, parent }: { signal?: AbortSignal | undefined; parent?: RunLink },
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

async function endAtGateway(gateway: GatewayEndpoint): Promise<void> {
  try {
    await send(gateway, { method: "DELETE", path: "/v1/run" });
  } catch (error) {
    const { code, message } = toErrorBody(error);
    // An expired run token means that the run is over already.
    if (code === "unauthorized") return;
    console.warn(`countersign: a run stays open until its runTimeout: ${message}`);
  }
}

/** The options of `attach`. */
export interface AttachOptions {
  /** The agent's name in the bundle. */
  agent: string;
  /** The user's JWT. */
  token: string;
  /** The conversation on which the user is asked. */
  threadId: string;
  /** Aborting it ends the run. */
  signal?: AbortSignal | undefined;
  /** The gateway's address. Default: `COUNTERSIGN_URL`. */
  url?: string | undefined;
  /** The secret that the agent's `attach` names. Default: `COUNTERSIGN_BACKEND_KEY`. */
  key?: string | undefined;
}

/** The run that `attach` opens. End it with `end()` or `await using`. */
export type AttachedRun = OwnedRun;

/**
 * Opens a run for a backend that keeps its own chat transport.
 * @example
 * ```ts
 * import { attach } from "countersign/guard";
 *
 * await using run = await attach({ agent: "assistant", token: "<the user's JWT>", threadId: "t1" });
 * await run.discover(["refund_order"]);
 * const call = { tool: "refund_order", toolCallId: "call_1", input: { amount: 240 } };
 * const result = await run.call(call, (input) => ({ refunded: input.amount }));
 * ```
 */
export async function attach(options: AttachOptions): Promise<AttachedRun> {
  const { agent, token, threadId, signal } = options;
  const url = gatewayUrl(options.url);
  const asUser = gatewayAt(url, token, {
    [BACKEND_KEY_HEADER]: requireSetting("key", options.key),
  });
  signal?.throwIfAborted();
  const body = JSON.stringify({ agent, threadId });
  const opened = readOpenedRun(await send(asUser, { path: "/v1/runs", body }));
  return ownRun(url, agent, opened, { signal });
}

type WebHeaders = { get(name: string): string | null };
type NodeHeaders = Record<string, string | string[] | undefined>;

/** The options of `relayed`. */
export interface RelayedOptions {
  /** The agent's name in the bundle. A run of any other agent is refused. */
  agent: string;
  /** The gateway's request to this backend: a web `Request`, or Node's or Express's. */
  request: { headers: WebHeaders | NodeHeaders };
  /** The gateway's address. Default: `COUNTERSIGN_URL`. */
  url?: string | undefined;
}

/** The run that the gateway opened before it called this backend. The gateway ends it, too. */
export function relayed({ agent, request: { headers }, url }: RelayedOptions): Run {
  const token = isWeb(headers)
    ? headers.get(RUN_TOKEN_HEADER)
    : headers[RUN_TOKEN_HEADER.toLowerCase()];
  if (typeof token !== "string" || token === "") {
    throw new CountersignError(
      "unauthorized",
      `this request has no ${RUN_TOKEN_HEADER} header, so it did not come through the gateway; ` +
        "send chat messages to the gateway, or open a run with attach()",
    );
  }
  return createRun({ gateway: gatewayAt(gatewayUrl(url), token), agent });
}

function isWeb(headers: WebHeaders | NodeHeaders): headers is WebHeaders {
  return typeof headers.get === "function";
}

export interface DiscoverOptions {
  /**
   * Those of the tools whose calls will not pass through the guard, such as a provider's own.
   * One that the policy gates is left out, and reported as a misconfiguration.
   */
  unguarded?: string[] | undefined;
}

const warnings = new Set<string>();

/** Adds the tools that the policy shows to the run's catalog. `listed` keeps the order given. */
export async function discover(
  { gateway, agent }: RunLink,
  tools: string[],
  { unguarded }: DiscoverOptions = {},
): Promise<DiscoveredTools> {
  const body = JSON.stringify({ agent, tools, unguarded });
  const discovery = readCatalog(await send(gateway, { path: "/v1/run/tools", body }));
  const warnOnce = (tool: string, why: string): void => {
    const warning = `countersign: the tool "${tool}" is hidden ${why} under agents.${agent}.tools`;
    if (!warnings.has(gateway.url + warning)) console.warn(warning);
    warnings.add(gateway.url + warning);
  };
  for (const tool of discovery.undeclared) warnOnce(tool, "until the bundle declares it");
  for (const tool of discovery.unguarded) {
    warnOnce(
      tool,
      "because the policy gates it and no guard sees its calls; run it in the backend, or remove its gates and set runsAt",
    );
  }
  const visible = new Set(discovery.listed);
  return { ...discovery, listed: tools.filter((tool) => visible.has(tool)) };
}

interface GivenRun {
  /** A run from `attach`, `relayed` or `child`, in place of `agent` and `request`. */
  run: Run;
}

export type AdapterOptions<FactsByTool> = (RelayedOptions | GivenRun) & {
  /** By tool: looks up what conditions and the approver should know about a call. */
  facts?: FactsByTool | undefined;
};

/** What a framework's adapter needs in order to guard one tool. */
export interface GuardTarget {
  run: Run;
  tool: string;
  facts: Facts<unknown> | undefined;
}

/** Gives a target for each tool that the policy shows. The `unguarded` ones run elsewhere. */
export async function discoverTargets(
  tools: string[],
  unguarded: string[],
  options: AdapterOptions<object>,
): Promise<Map<string, GuardTarget>> {
  const facts = new Map<string, Facts<unknown>>(Object.entries(options.facts ?? {}));
  const stray = [...facts.keys()].find((name) => !tools.includes(name));
  if (stray !== undefined) {
    throw new CountersignError(
      "invalid_input",
      `the option "facts" names "${stray}", which is not one of the tools`,
    );
  }
  const run = "run" in options ? options.run : relayed(options);
  const visible = await run.discover([...new Set(tools)], { unguarded });
  return new Map(visible.map((tool) => [tool, { run, tool, facts: facts.get(tool) }]));
}
