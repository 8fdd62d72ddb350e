import { CountersignError, misconfigured, toErrorBody } from "../../core/protocol/errors.ts";
import type { Json } from "../../core/protocol/json.ts";
import { KEY_PREFIX } from "../../core/protocol/keys.ts";
import {
  type ApprovedCall,
  BACKEND_KEY_HEADER,
  type DeferredCall,
  type OpenedRun,
  RUN_TOKEN_HEADER,
  type RunContext,
} from "../../core/protocol/runs.ts";
import { type CallInfo, executeOnRelease, type ToolCall } from "./execute.ts";
import {
  addressOf,
  type GatewayAddress,
  type GatewayEndpoint,
  type GatewayOptions,
  gatewayAt,
  LINK,
  type RunLink,
  requireSetting,
  send,
  untilEnded,
} from "./gateway.ts";
import { type DiscoveredTools, readCatalog, readOpenedRun, readResumedRun } from "./replies.ts";
import { type Edited, lastOf } from "./tool-io.ts";

/** One turn of an agent, as its backend sees it. */
export interface Run {
  /** Those of the tools that this person's agent may see. No other tool can be called. */
  discover(tools: string[], options?: DiscoverOptions): Promise<string[]>;

  /** Waits for the call's release, then executes it once. Throws `CallDeniedError` otherwise. */
  call<Input, Output>(
    call: ToolCall<Input>,
    execute: (input: Input, info: CallInfo) => Output | PromiseLike<Output>,
  ): Promise<Output | Edited<Output>>;
  call<Input, Output>(
    call: ToolCall<Input>,
    execute: (input: Input) => Output | PromiseLike<Output>,
  ): Promise<Output | Edited<Output>>;

  /** `call` for a tool that streams. The last value is its result. */
  stream<Input, Output>(
    call: ToolCall<Input>,
    execute: (input: Input, info: CallInfo) => AsyncIterable<Output>,
  ): AsyncGenerator<Output | Edited<Output>, void>;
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
  /** The calls that this run has deferred so far. Keep each `resumeId`, unless a webhook resumes them. */
  readonly deferred: readonly DeferredCall[];
  /** Denies the calls that are waiting, and any new one. Never throws; safe to call twice. */
  end(): Promise<void>;
}

function createRun(link: RunLink): Run {
  return {
    [LINK]: link,
    discover: async (tools, options) => (await discover(link, tools, options)).listed,
    call: <Input, Output>(
      call: ToolCall<Input>,
      execute: (input: Input, info: CallInfo) => Output | PromiseLike<Output>,
    ) =>
      lastOf(
        executeOnRelease(link, call, async function* (input, { callId }) {
          yield await execute(input, { callId });
        }),
      ),
    stream: <Input, Output>(
      call: ToolCall<Input>,
      execute: (input: Input, info: CallInfo) => AsyncIterable<Output>,
    ) => executeOnRelease(link, call, (input, { callId }) => execute(input, { callId })),
    async child(agent) {
      const request = { path: "/v1/run/children", body: JSON.stringify({ agent }) };
      const opened = readOpenedRun(await send(link.gateway, request));
      return ownRun(link.gateway, agent, opened, { parent: link });
    },
  };
}

/** Aborting `signal` ends the run. The gateway itself ends a child with its `parent`. */
async function ownRun(
  address: GatewayAddress,
  agent: string,
  { runId, runToken }: OpenedRun,
  { signal, parent }: { signal?: AbortSignal | undefined; parent?: RunLink },
): Promise<OwnedRun> {
  const gateway = gatewayAt(address, runToken);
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
  const link = { gateway, agent, ended: untilEnded(parent, own.signal), deferred: [] };
  const { deferred } = link;
  return { ...createRun(link), id: runId, deferred, end, [Symbol.asyncDispose]: end };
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
export interface AttachOptions extends GatewayOptions {
  /** The agent's name in the bundle. */
  agent: string;
  /** The user's JWT. Leave it out if `key` is a key for programs. */
  token?: string | undefined;
  /** The conversation on which the user is asked. */
  threadId: string;
  /** Aborting it ends the run. */
  signal?: AbortSignal | undefined;
  /** The secret that the agent's `attach` names, or a key for programs. Default: `COUNTERSIGN_BACKEND_KEY`. */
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
  const opened = readOpenedRun(await openRun(options, token, { agent, threadId }));
  return ownRun(addressOf(options), agent, opened, { signal });
}

/** The options of `resume`. */
export interface ResumeOptions extends Omit<AttachOptions, "token" | "threadId"> {
  /** From the `approval.granted` webhook, or from the `deferred` list of the run that made the call. */
  resumeId: string;
}

/** The run that `resume` opens. End it with `end()` or `await using`. */
export interface ResumedRun extends OwnedRun {
  /** The approved call. Pass it to `call`, or the run to a framework's `runApproved`. */
  readonly approved: ApprovedCall;
  /** The conversation in which the call was made. */
  readonly threadId: string;
  /** Whom the run acts for. */
  readonly context: RunContext;
}

/**
 * Opens a run for a deferred call that has been approved. It needs no user's token, and runs nothing.
 * Throws `NotResumableError` if the call is still pending, was denied, or has been claimed.
 * @example
 * ```ts
 * import { resume } from "countersign/guard";
 *
 * await using run = await resume({ agent: "payouts", resumeId: "<from the webhook>" });
 * const result = await run.call(run.approved, (input, { callId }) => ({ paid: input, key: callId }));
 * ```
 */
export async function resume(options: ResumeOptions): Promise<ResumedRun> {
  const { agent, resumeId, signal } = options;
  const opened = readResumedRun(await openRun(options, undefined, { agent, resumeId }));
  const run = await ownRun(addressOf(options), agent, opened, { signal });
  const { call: approved, threadId, context } = opened;
  run[LINK].approved = approved;
  return { ...run, approved, threadId, context };
}

function openRun(
  { key, signal, ...address }: AttachOptions | ResumeOptions,
  token: string | undefined,
  body: object,
): Promise<Json | undefined> {
  const secret = token?.startsWith(KEY_PREFIX) ? token : requireSetting("key", key);
  const isProgram = secret.startsWith(KEY_PREFIX);
  if (isProgram && token !== undefined && token !== secret) {
    throw misconfigured("a key for programs acts for its own principal, so pass no token with it");
  }
  const gateway = isProgram
    ? gatewayAt(addressOf(address), secret)
    : gatewayAt(addressOf(address), token, { [BACKEND_KEY_HEADER]: secret });
  signal?.throwIfAborted();
  return send(gateway, { path: "/v1/runs", body: JSON.stringify(body) });
}

type WebHeaders = { get(name: string): string | null };
type NodeHeaders = Record<string, string | string[] | undefined>;

/** The options of `relayed`. */
export interface RelayedOptions extends GatewayOptions {
  /** The agent's name in the bundle. A run of any other agent is refused. */
  agent: string;
  /** The gateway's request to this backend: a web `Request`, or Node's or Express's. */
  request: { headers: WebHeaders | NodeHeaders };
}

/** The run that the gateway opened before it called this backend. The gateway ends it, too. */
export function relayed({ agent, request: { headers }, ...address }: RelayedOptions): Run {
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
  return createRun({ gateway: gatewayAt(addressOf(address), token), agent, deferred: [] });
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
