import { RUN_ENDED } from "../../core/approvals/denials.ts";
import { type Denial, type Obligation, toDenialResult } from "../../core/protocol/decision.ts";
import { CountersignError, toErrorBody } from "../../core/protocol/errors.ts";
import type { Json, JsonObject } from "../../core/protocol/json.ts";
import { TIMING } from "../../core/protocol/limits.ts";
import type { ApprovedBy, CallRequest } from "../../core/protocol/runs.ts";
import { CallDeniedError } from "../execution/denied.ts";
import { jsonFormOf } from "../execution/input.ts";
import { type Gateway, type GatewayRequest, pause, send } from "./gateway.ts";
import { readRedactions, readVerdict, type Verdict } from "./replies.ts";

/** With the longest backoff, the timeout stays well under `TIMING.silentGuardGraceMs`. */
const UNHELD = { timeoutMs: 10_000, patienceMs: 6000 };
const HELD = { timeoutMs: (TIMING.maxWaitSeconds + 5) * 1000, patienceMs: 0 };
const WITHDRAWAL = { timeoutMs: 1000, patienceMs: 1000 };
/** Keeps the loop from spinning if "parked" ever comes back without the wait. */
const MIN_POLL_INTERVAL_MS = 250;

export interface Release {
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
    const denial = signal.aborted ? new CallDeniedError(RUN_ENDED) : unanswered(error);
    await withdraw(gateway, call.attempt, denial);
    throw denial;
  }
  if ("code" in verdict) throw new CallDeniedError(verdict);
  return verdict;
}

/**
 * Tells the gateway that an attempt will never execute. A release may be on its way, which a cancel
 * does not undo, so the denial is also reported as the result. The gateway takes whichever applies.
 */
export async function withdraw(gateway: Gateway, attempt: string, denial: Denial): Promise<void> {
  const post = (path: string, body: object): Promise<unknown> =>
    send(gateway, { path, body: JSON.stringify(body), ...WITHDRAWAL }).catch(() => undefined);
  await post("/v1/run/cancel", { attempt });
  await post("/v1/run/results", { attempt, output: toDenialResult(denial), isError: true });
}

async function awaitVerdict(
  gateway: Gateway,
  call: CallRequest,
  signal: AbortSignal,
  factsOf: FactsOfEdit | undefined,
): Promise<Release | Denial> {
  const refreshesFacts = factsOf && true;
  let edited: CallRequest["edited"];
  const ask = async (waitSeconds: number, timing: Partial<GatewayRequest>): Promise<Verdict> => {
    const request: CallRequest = { ...call, refreshesFacts, edited, waitSeconds };
    const body = JSON.stringify(request);
    return readVerdict(await send(gateway, { path: "/v1/run/calls", body, signal, ...timing }));
  };

  // Only a healthy connection is held, or a silent network would look like a person thinking.
  let verdict = await ask(0, UNHELD);
  const wasParked = verdict.status === "parked";
  while (verdict.status === "parked") {
    if (factsOf && verdict.edited !== undefined) {
      edited = { input: verdict.edited, facts: await factsOf(verdict.edited) };
    }
    const nextPollAt = Date.now() + MIN_POLL_INTERVAL_MS;
    const retry = { ...UNHELD, retryUntil: verdict.deadline };
    verdict = await ask(TIMING.maxWaitSeconds, HELD).catch(() => ask(0, retry));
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
  const { input, approvals } = verdict;
  return { input, obligations, asked: wasParked || Boolean(approvals?.length), approvals, edited };
}

/** The denial of a call that got no decision from the gateway. */
function unanswered(error: unknown): CallDeniedError {
  if (error instanceof CallDeniedError) return error;
  const { code, reason } = denialFor(error);
  const doubt = "; the tool did not run, and it is not known whether the gateway had released it";
  return new CallDeniedError({ code, reason: code === "unavailable" ? reason + doubt : reason });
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
