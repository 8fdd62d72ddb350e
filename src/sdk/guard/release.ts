import { RUN_ENDED } from "../../gate/denials.ts";
import { CallDeniedError } from "../../gate/execution/denied.ts";
import { jsonFormOf } from "../../gate/execution/input.ts";
import type { Denial, Obligation } from "../../protocol/decision.ts";
import { CountersignError, toErrorBody } from "../../protocol/errors.ts";
import type { Json, JsonObject } from "../../protocol/json.ts";
import { TIMING } from "../../protocol/limits.ts";
import type { CallRequest } from "../../protocol/runs.ts";
import { type Gateway, pause, send } from "./gateway.ts";
import { readRedactions, readVerdict } from "./replies.ts";

const HELD_TIMEOUT_MS = (TIMING.maxWaitSeconds + 10) * 1000;
/** Keeps the loop from spinning if "parked" ever comes back without the wait. */
const MIN_POLL_INTERVAL_MS = 250;
const CANCEL_MS = 1000;

export interface Release {
  input: Json;
  /** What is left for the guard to do: redactions alone. */
  obligations: Obligation[];
  /** Whether the call was seen to wait for a person. */
  asked: boolean;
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
  gateway: Gateway,
  call: CallRequest,
  signal: AbortSignal,
  factsOf?: FactsOfEdit,
): Promise<Release> {
  if (signal.aborted) throw new CallDeniedError(RUN_ENDED);
  let verdict: Release | Denial;
  try {
    verdict = await awaitVerdict(gateway, call, signal, factsOf);
  } catch (error) {
    // Nobody should be left looking at a question whose answer no longer matters.
    await cancel(gateway, call.attempt);
    if (signal.aborted) throw new CallDeniedError(RUN_ENDED);
    throw error instanceof CallDeniedError ? error : new CallDeniedError(denialFor(error));
  }
  if ("code" in verdict) throw new CallDeniedError(verdict);
  return verdict;
}

/** Tells the gateway that an attempt will never execute. If this is lost, the call times out. */
export async function cancel(gateway: Gateway, attempt: string): Promise<void> {
  await send(gateway, {
    path: "/v1/run/cancel",
    body: JSON.stringify({ attempt }),
    timeoutMs: CANCEL_MS,
    patienceMs: CANCEL_MS,
  }).catch(() => undefined);
}

async function awaitVerdict(
  gateway: Gateway,
  call: CallRequest,
  signal: AbortSignal,
  factsOf: FactsOfEdit | undefined,
): Promise<Release | Denial> {
  const refreshesFacts = factsOf && true;
  let edited: CallRequest["edited"];
  const asking = (waitSeconds: number): { path: string; body: string; signal: AbortSignal } => ({
    path: "/v1/run/calls",
    body: JSON.stringify({ ...call, refreshesFacts, edited, waitSeconds } satisfies CallRequest),
    signal,
  });

  // The first request is not held, or a silent network would look like a person thinking.
  let verdict = readVerdict(await send(gateway, asking(0)));
  const asked = verdict.status === "parked";
  while (verdict.status === "parked") {
    if (factsOf && verdict.edited !== undefined) {
      edited = { input: verdict.edited, facts: await factsOf(verdict.edited) };
    }
    const nextPollAt = Date.now() + MIN_POLL_INTERVAL_MS;
    const held = { timeoutMs: HELD_TIMEOUT_MS, retryUntil: verdict.deadline };
    verdict = readVerdict(await send(gateway, { ...asking(TIMING.maxWaitSeconds), ...held }));
    if (verdict.status === "parked") await pause(nextPollAt - Date.now(), signal);
  }

  if (verdict.status === "denied") return verdict;
  const obligations = readRedactions(verdict.obligations);
  if (!obligations) {
    throw new CountersignError(
      "capability_unavailable",
      `"${call.tool}" has an obligation that this guard cannot carry out; upgrade countersign`,
    );
  }
  return { input: verdict.input, obligations, asked, edited };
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
