import {
  type CallToolResult,
  type InputRequiredResult,
  ProtocolError,
  ProtocolErrorCode,
} from "@modelcontextprotocol/server";
import { notDiscovered, paused } from "../../core/approvals/denials.ts";
import { findPause } from "../../core/policy/compile.ts";
import { type Denial, PENDING_RESULT_TO_RETRY } from "../../core/protocol/decision.ts";
import { CountersignError, toErrorBody } from "../../core/protocol/errors.ts";
import {
  isJsonObject,
  type Json,
  type JsonObject,
  objectOf,
  parseJson,
  stringOf,
} from "../../core/protocol/json.ts";
import { TOO_LARGE_TO_READ } from "../../core/protocol/outcomes.ts";
import { idSchema, parseWith } from "../../core/protocol/parse.ts";
import { fieldsToRedact } from "../../core/protocol/redact.ts";
import { callDigestOf } from "../../core/protocol/tool-input.ts";
import { toolsToShow } from "../../core/runs/discover.ts";
import type { ToolRoute } from "../conversation/mcp-sessions.ts";
import { logFailure } from "../log.ts";
import { notRelayed, OversizedResultError } from "../mcp-client/request.ts";
import { type Continuation, redeemContinuation, signContinuation } from "./continuation.ts";
import { isDeclared, type Obstacle } from "./directory.ts";
import type { McpExchange } from "./exchange.ts";
import type { McpCall, McpReply } from "./guard.ts";
import { type ClientRequest, inputsAskedBy, metaToPass, Relay } from "./relay.ts";
import {
  denialResult,
  redactResult,
  textResult,
  toToolResult,
  withEditNote,
} from "./tool-result.ts";
import { NotSentError } from "./upstream.ts";

const CANCELLATION_POLL_MS = 1000;
/** A server may use the id as its idempotency key. */
const CALL_ID_KEY = "countersign/callId";

interface ToolRequest extends McpCall {
  exchange: McpExchange;
  request: ClientRequest;
  relay: Relay;
  /** Aborts when the client has given up. */
  signal: AbortSignal;
}

type Execution =
  /** `error` goes to the client in place of the result. */
  | { result: CallToolResult; isLost?: true; error?: ProtocolError }
  /** The server needs input from the client before it can go on. */
  | { asks: JsonObject };

/** Waits for a call's release, runs it once on its server, and reports how it ended. */
export async function callTool(
  exchange: McpExchange,
  tool: string,
  input: JsonObject,
  request: ClientRequest,
): Promise<CallToolResult | InputRequiredResult> {
  parseWith(idSchema, tool, "the tool's name");
  const call: ToolRequest = {
    ...{ exchange, request, tool, input },
    inputDigest: await callDigestOf(tool, input),
    requestKey: await exchange.keyOf(request.id),
    relay: new Relay(request, exchange.isStateless),
    signal: AbortSignal.any([request.signal, exchange.client.left]),
  };
  const state = request.requestState();
  if (typeof state !== "string") {
    const released = await awaitRelease(call);
    return "content" in released ? released : conclude(call, released, await run(call, released));
  }
  const continued = await redeemContinuation(exchange, call.inputDigest, state);
  const denial = await findStop(call);
  return conclude(
    call,
    continued,
    denial ? { result: denialResult(denial) } : await run(call, continued),
  );
}

/** A call that cannot run is submitted too, so that it has its frames and its audit event. */
async function awaitRelease(
  call: ToolRequest,
): Promise<Continuation | Pick<CallToolResult, "content">> {
  const { exchange, tool, input, inputDigest, requestKey, relay, signal } = call;
  const { agent, guard, client, isStateless } = exchange;
  const route = isDeclared(agent, tool)
    ? await exchange
        .routeTo(tool)
        .catch((error: unknown): Obstacle => ({ obstacle: failClosed(error) }))
    : { obstacle: notDiscovered(tool) };
  if ("misconfiguration" in route && route.misconfiguration) {
    await exchange.report([route.misconfiguration]);
  }
  const obstacle = "obstacle" in route ? route.obstacle : undefined;
  const onPending = (until: string): void => relay.waiting(until);
  const reply = await guard
    .submit(
      { tool, input, inputDigest, requestKey, obstacle },
      { client, signal, cancelsByClosing: isStateless, onPending },
    )
    .catch((error: unknown): McpReply => ({ status: "denied", ...failClosed(error) }));
  if (reply.status === "denied") return denialResult(reply);
  if (reply.status === "deferred") return textResult(JSON.stringify(PENDING_RESULT_TO_RETRY), true);
  return "obstacle" in route ? denialResult(route.obstacle) : { release: reply, route };
}

/** A call that has been released goes on after its client's input, unless its tool has been stopped since. */
async function findStop({
  exchange: { agent, guard },
  tool,
}: ToolRequest): Promise<Denial | undefined> {
  const policyContext = await guard.policyContext();
  const pause = findPause(policyContext, agent.name, tool);
  if (pause) return paused(pause);
  return toolsToShow(policyContext, agent, [tool]).length > 0 ? undefined : notDiscovered(tool);
}

function run(call: ToolRequest, continuation: Continuation): Promise<Execution> {
  const { client, guard } = call.exchange;
  const cancelled = new AbortController();
  const look = async (): Promise<void> => {
    // A failed check must not stop a tool whose caller is still waiting.
    if (await guard.isCancelled(call.requestKey).catch(() => false)) cancelled.abort();
  };
  const timer = setInterval(look, CANCELLATION_POLL_MS);
  const signal = AbortSignal.any([call.signal, cancelled.signal]);
  return client
    .watchDuring(execute({ ...call, signal }, continuation))
    .finally(() => clearInterval(timer));
}

async function execute(
  { exchange, request, relay, signal, tool }: ToolRequest,
  { release: { callId, input, obligations }, route, requestState }: Continuation,
): Promise<Execution> {
  const didNotRun = (cause: string): Execution => ({
    result: textResult(`${cause}, so the tool did not run`, true),
  });
  const upstream = exchange.upstreams.find(({ name }) => name === route.server);
  const server = `the MCP server "${route.server}"`;
  if (signal.aborted) return didNotRun("the caller had left");
  if (!isJsonObject(input)) return didNotRun("the edited arguments are not an object");
  if (!upstream) return didNotRun(`the bundle no longer has ${server}`);

  const fields = fieldsToRedact(obligations);
  const canRelay = exchange.isStateless && fields.length === 0;
  const params = {
    name: tool,
    arguments: input,
    _meta: { ...metaToPass(request._meta), [CALL_ID_KEY]: callId },
  };
  const options = {
    ...relay.optionsFor(fields.length > 0, requestState),
    parameters: parametersOf(route, input),
  };
  try {
    const result = await upstream.request("tools/call", params, { ...options, signal });
    const asked = inputsAskedBy(result);
    if (!asked) return { result: redactResult(toToolResult(result), fields) };
    return canRelay ? { asks: result } : { result: textResult(notRelayed(asked), true) };
  } catch (error) {
    if (error instanceof NotSentError) return didNotRun(`${server} ${error.message}`);
    if (error instanceof OversizedResultError) {
      return { result: textResult(TOO_LARGE_TO_READ, error.isError) };
    }
    if (error instanceof ProtocolError) {
      // The tool may have moved to another server.
      if (error.code === ProtocolErrorCode.InvalidParams) await exchange.forgetRoutes();
      const lacking = Object.keys(objectOf(objectOf(error.data as Json).requiredCapabilities));
      if (lacking.length > 0 && !canRelay) return { result: textResult(notRelayed(lacking), true) };
      const result = redactResult(textResult(error.message, true), fields);
      return lacking.length > 0 ? { result, error } : { result };
    }
    if (!signal.aborted) logFailure("mcp_call_failed", error, { server: route.server });
    const why = error instanceof CountersignError ? ` that could be read (${error.message})` : "";
    const cause = signal.aborted ? "the caller gave up" : `${server} gave no result${why}`;
    const text = `${cause}, so it is not known whether the tool did its work`;
    return { result: textResult(text, true), isLost: true };
  }
}

async function conclude(
  { exchange, tool, inputDigest }: ToolRequest,
  { release, route }: Continuation,
  execution: Execution,
): Promise<CallToolResult | InputRequiredResult> {
  if ("asks" in execution) {
    const { inputRequests, requestState: state } = execution.asks;
    const continuation = {
      release,
      route,
      requestState: state == null ? undefined : stringOf(state),
    };
    const requestState = await signContinuation(exchange, inputDigest, continuation);
    return { resultType: "input_required", inputRequests, requestState } as InputRequiredResult;
  }
  const { result, isLost } = execution;
  const report = async (): Promise<void> => {
    const output = parseJson(JSON.stringify(result), "the result", "quote");
    await exchange.guard.report(release, { output, isError: result.isError === true, isLost });
  };
  await report().catch((error: unknown) => logFailure("mcp_result_unreported", error));
  if (execution.error) throw execution.error;
  const wasEdited = (await callDigestOf(tool, release.input)) !== inputDigest;
  return wasEdited ? withEditNote(result, release.input) : result;
}

function parametersOf({ parameters = {} }: ToolRoute, input: JsonObject): Record<string, string> {
  const values = Object.entries(parameters).flatMap(([header, path]): [string, string][] => {
    const value = path.reduce<Json | undefined>((holder, key) => objectOf(holder)[key], input);
    return ["string", "number", "boolean"].includes(typeof value) ? [[header, String(value)]] : [];
  });
  return Object.fromEntries(values);
}

function failClosed(error: unknown): Denial {
  logFailure("mcp_clearance_failed", error);
  return { code: "unavailable", reason: toErrorBody(error).message };
}
