import { RUN_ENDED } from "../../core/approvals/denials.ts";
import { type Denial, type Obligation, toDenialResult } from "../../core/protocol/decision.ts";
import { misconfigured, toErrorBody } from "../../core/protocol/errors.ts";
import {
  byteLength,
  isJsonObject,
  isSameJson,
  type Json,
  type JsonObject,
} from "../../core/protocol/json.ts";
import { LIMITS, TIMING } from "../../core/protocol/limits.ts";
import { UNREPORTABLE } from "../../core/protocol/outcomes.ts";
import { fieldsToRedact } from "../../core/protocol/redact.ts";
import type { ApprovedBy, CallRequest } from "../../core/protocol/runs.ts";
import { editTo } from "../../core/protocol/tool-input.ts";
import {
  type GatewayEndpoint,
  type GatewayRequest,
  pause,
  type RunLink,
  send,
  untilEnded,
} from "./gateway.ts";
import { type ParsedCallReply, readCallReply, readRedactions } from "./replies.ts";
import {
  CallDeferredError,
  CallDeniedError,
  type Edited,
  EditedCallError,
  FAILED,
  inputToRun,
  jsonFormOf,
  outcomeOfError,
  outputToJson,
  redacting,
  type ToolOutcome,
} from "./tool-io.ts";

/** One call for `Run.call` or `Run.stream`. */
export interface ToolCall<Input> {
  /** The tool's name in the bundle. */
  tool: string;
  /** The model's id for the call. */
  toolCallId: string;
  /** What the tool is about to receive, after the framework's defaults and transforms. */
  input: Input;
  /** Called again for an edited input. If it throws, the call is denied. */
  facts?: Facts<Input> | undefined;
  /** Aborting it cancels a call that has not started, which then never does. */
  signal?: AbortSignal | undefined;
}

/** What a tool is told of the call that it is executing. */
export interface CallInfo {
  /** The gateway's id for the call, the same across runs. Use it as an idempotency key. */
  callId: string;
}

/** Waits for a call's release, executes it once, and reports how it ended. */
export async function* executeOnRelease<Input, Output>(
  link: RunLink,
  call: ToolCall<Input>,
  execute: (input: Input, options: CallInfo & { redacts: boolean }) => AsyncIterable<Output>,
): AsyncGenerator<Output | Edited<Output>, void> {
  const { gateway } = link;
  const signal = untilEnded(link, call.signal);
  const request: CallRequest = { ...newAttempt(call), canDefer: true };
  const { facts } = call;
  if (facts) request.facts = await lookUp(facts, call.input);
  const factsOf = facts && ((edited: Json) => lookUp(facts, structuredClone(edited) as Input));
  const release = await awaitRelease(gateway, request, signal, factsOf).catch((error: unknown) => {
    if (error instanceof CallDeferredError) link.deferred.push(error.call);
    throw error;
  });
  const { callId, input, obligations, edited } = release;
  if (callId === link.approved?.callId) link.hasClaimed = true;
  const isAsSubmitted = isSameJson(input, request.input);
  const edit = isAsSubmitted ? undefined : editTo(structuredClone(input));

  if (edit && facts && !edited) {
    await confirm(facts, structuredClone(input) as Input, request.facts).catch(async (denial) => {
      // The person has seen the call allowed, and must learn that it did not run.
      await report(gateway, request, { output: toDenialResult(denial), isError: true });
      throw denial;
    });
  }

  // Nothing is awaited from here to `execute`, so no abort or mutation can come in between.
  if (signal.aborted) {
    await withdraw(gateway, request.attempt, RUN_ENDED);
    throw new CallDeniedError(RUN_ENDED);
  }
  const fields = fieldsToRedact(obligations);
  const start = (): AsyncIterable<Output> =>
    execute(inputToRun(call.input, input), { callId, redacts: fields.length > 0 });
  let outcome = FAILED;
  try {
    let output: Output | undefined;
    for await (output of redacting(fields, start)) yield edit ? { ...edit, output } : output;
    outcome = { output, isError: false };
  } catch (error) {
    outcome = outcomeOfError(error);
    throw edit ? new EditedCallError(edit, error) : error;
  } finally {
    await report(gateway, request, outcome);
  }
}

/** Looks up what conditions and the person should know about a call, such as its order's total. */
export type Facts<Input> = (input: Input) => object | PromiseLike<object>;

export async function lookUp<Input>(facts: Facts<Input>, input: Input): Promise<JsonObject> {
  try {
    const found = await facts(input);
    const json = jsonFormOf(found);
    if (isJsonObject(json)) return json;
    throw new TypeError("a facts function must return an object");
  } catch (cause) {
    // The model reads the reason, and an error's text can quote a query or a secret.
    const reason = "the facts about this call could not be looked up";
    throw new CallDeniedError({ code: "unavailable", reason }, { cause });
  }
}

/** A 0.1.0 gateway decides an edit on the submitted input's facts, so they must still hold. */
export async function confirm<Input>(
  facts: Facts<Input>,
  edited: Input,
  submitted: JsonObject | undefined,
): Promise<void> {
  if (isSameJson(await lookUp(facts, edited), submitted)) return;
  throw new CallDeniedError({
    code: "approval_required",
    reason: `a person changed the arguments to ${JSON.stringify(edited)}, which have other facts than those that were decided on, so nothing ran; call again with these arguments`,
  });
}

/** With the longest backoff, the timeout stays well under `TIMING.silentGuardGraceMs`. */
const SHORT_POLL = { timeoutMs: 10_000, retryForMs: 6000 };
const LONG_POLL = { timeoutMs: (TIMING.maxWaitSeconds + 5) * 1000, retryForMs: 0 };
const WITHDRAWAL = { timeoutMs: 1000, retryForMs: 1000 };
/** Keeps the loop from spinning if "parked" ever comes back without the wait. */
const MIN_POLL_INTERVAL_MS = 250;

export interface CallRelease extends CallInfo {
  input: Json;
  /** What is left for the guard to do: redactions alone. */
  obligations: Obligation[];
  /** Whether the call waited for a person. */
  asked: boolean;
  /** Only if the request set `listApprovals`. */
  approvals: ApprovedBy[] | undefined;
  /** The last edit whose facts the gateway asked for. */
  edited: CallRequest["edited"];
}

type FactsOfEdit = (input: Json) => Promise<JsonObject>;

/** One execution's request, with the JSON form of its input. */
export function newAttempt(call: {
  tool: string;
  toolCallId: string;
  input: unknown;
}): CallRequest {
  const { tool, toolCallId } = call;
  const input = jsonFormOf(call.input);
  return { tool, toolCallId, input, attempt: crypto.randomUUID(), honours: ["redact"] };
}

/** Resolves once the call may run, however long a person takes. Else throws the denial. */
export async function awaitRelease(
  gateway: GatewayEndpoint,
  call: CallRequest,
  signal: AbortSignal,
  factsOf?: FactsOfEdit,
): Promise<CallRelease> {
  if (signal.aborted) throw new CallDeniedError(RUN_ENDED);
  let reply: CallRelease | CallDeniedError;
  try {
    reply = await pollForDecision(gateway, call, signal, factsOf);
  } catch (error) {
    const denial = signal.aborted ? new CallDeniedError(RUN_ENDED) : denialWithoutDecision(error);
    await withdraw(gateway, call.attempt, denial);
    throw denial;
  }
  if (reply instanceof CallDeniedError) throw reply;
  return reply;
}

/**
 * Tells the gateway that an attempt will never execute. A release may be on its way, which a cancel
 * does not undo, so the denial is also reported as the result. The gateway takes whichever applies.
 */
async function withdraw(gateway: GatewayEndpoint, attempt: string, denial: Denial): Promise<void> {
  const post = (path: string, body: object): Promise<unknown> =>
    send(gateway, { path, body: JSON.stringify(body), ...WITHDRAWAL }).catch(() => undefined);
  await post("/v1/run/cancel", { attempt });
  await post("/v1/run/results", { attempt, output: toDenialResult(denial), isError: true });
}

async function pollForDecision(
  gateway: GatewayEndpoint,
  call: CallRequest,
  signal: AbortSignal,
  factsOf: FactsOfEdit | undefined,
): Promise<CallRelease | CallDeniedError> {
  const refreshesFacts = factsOf && true;
  let edited: CallRequest["edited"];
  const ask = async (
    waitSeconds: number,
    timing: Partial<GatewayRequest>,
  ): Promise<ParsedCallReply> => {
    const request: CallRequest = { ...call, refreshesFacts, edited, waitSeconds };
    const body = JSON.stringify(request);
    return readCallReply(await send(gateway, { path: "/v1/run/calls", body, signal, ...timing }));
  };

  // A short request comes first, so that a dead network is not mistaken for a long wait.
  let reply = await ask(0, SHORT_POLL);
  const wasParked = reply.status === "parked";
  while (reply.status === "parked") {
    if (factsOf && reply.edited !== undefined) {
      edited = { input: reply.edited, facts: await factsOf(reply.edited) };
    }
    const nextPollAt = Date.now() + MIN_POLL_INTERVAL_MS;
    const retry = { ...SHORT_POLL, retryUntil: reply.deadline };
    reply = await ask(TIMING.maxWaitSeconds, LONG_POLL).catch(() => ask(0, retry));
    if (reply.status === "parked") await pause(nextPollAt - Date.now(), signal);
  }

  if (reply.status === "denied") return new CallDeniedError(reply);
  if (reply.status === "deferred") return new CallDeferredError(reply.call);
  const obligations = readRedactions(reply.obligations);
  if (!obligations) {
    throw misconfigured(
      `"${call.tool}" has an obligation that this guard cannot carry out; upgrade countersign`,
    );
  }
  const { callId = `call_${call.attempt}`, input, approvals } = reply;
  const asked = wasParked || Boolean(approvals?.length);
  return { callId, input, obligations, asked, approvals, edited };
}

/** The denial of a call that got no decision from the gateway. */
function denialWithoutDecision(error: unknown): CallDeniedError {
  if (error instanceof CallDeniedError) return error;
  const { code, reason } = denialFor(error);
  const doubt = "; the tool did not run, and it is not known whether the gateway had released it";
  const denial = { code, reason: code === "unavailable" ? reason + doubt : reason };
  return new CallDeniedError(denial, { cause: error });
}

export function denialFor(error: unknown): Denial {
  const { code, message: reason } = toErrorBody(error);
  switch (code) {
    case "invalid_input":
    case "too_large":
      return { code: "invalid_input", reason };
    case "unauthorized":
      // A run token lives as long as its run.
      return RUN_ENDED;
    case "forbidden":
      return { code: "no_permission", reason };
    case "conflict":
      return { code: "already_released", reason };
    case "not_found":
    case "invalid_policy":
    case "capability_unavailable":
      return { code: "capability_unavailable", reason };
    case "rate_limited":
    case "backend_unavailable":
    case "unavailable":
      return { code: "unavailable", reason };
  }
}

const REPORT_MS = 2000;

/** Tells the gateway how an execution ended. Never throws: the tool has run, and its result stands. */
export async function report(
  gateway: GatewayEndpoint,
  { attempt, tool }: { attempt: string; tool: string },
  { output, isError }: ToolOutcome,
): Promise<void> {
  const post = (body: string): Promise<unknown> =>
    send(gateway, { path: "/v1/run/results", body, timeoutMs: REPORT_MS, retryForMs: REPORT_MS });
  const withoutOutput = JSON.stringify({ attempt, output: UNREPORTABLE, isError });

  try {
    await post(serialize(attempt, { output, isError }) ?? withoutOutput).catch((error) => {
      // The audit log needs the outcome even when the gateway will not take the output.
      if (["too_large", "invalid_input"].includes(toErrorBody(error).code)) {
        return post(withoutOutput);
      }
      throw error;
    });
  } catch (error) {
    const { message } = toErrorBody(error);
    console.warn(`countersign: "${tool}" ran, but its result was not recorded: ${message}`);
  }
}

function serialize(attempt: string, { output, isError }: ToolOutcome): string | undefined {
  try {
    const body = `{"attempt":"${attempt}","isError":${isError},"output":${outputToJson(output)}}`;
    return byteLength(body) <= LIMITS.requestBytes ? body : undefined;
  } catch {
    return undefined;
  }
}
