// Deferred calls under the kills. Each has an order of its own, by which its events are found.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as pause } from "node:timers/promises";
import { attach, CallDeniedError, NotResumableError, relayed, resume } from "countersign/guard";
import { close, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import type { AuditEvent } from "../../src/core/audit/event.ts";
import { randomOf } from "../simulation/simulate.ts";
import type { Gateway } from "../support/gateway.ts";
import { unlessUnavailable } from "./backend.ts";
import { persist } from "./person.ts";

export const DEFERRING_TENANT = "east";
const AGENT = "patient";
const AMOUNT = 240;
const RIVALS = 2;

/** What the person said of one order's refund, and what the backend did. */
export interface DeferredRefund {
  isRelayed: boolean;
  /** The amount that was allowed. It is set before the answer is sent. */
  allowed?: number;
  /** A denial was accepted. */
  wasDenied?: boolean;
  executions: { amount: number; callId: string }[];
}

export type DeferredRefunds = Map<string, DeferredRefund>;

async function submit(refunds: DeferredRefunds, run, input): Promise<void> {
  const call = { tool: "refund_order", toolCallId: crypto.randomUUID(), input };
  await run
    .call(call, ({ orderId, amount }, { callId }) =>
      refunds.get(orderId).executions.push({ amount, callId }),
    )
    .catch((error) => {
      if (!(error instanceof CallDeniedError)) throw error;
    });
}

/** A `frames` backend. A message is the id of the order to refund. */
export async function startDeferringBackend(refunds: DeferredRefunds, gatewayUrl: () => string) {
  const server = createServer(async (request, response) => {
    const body = await json(request).catch(() => undefined);
    if (!body) return;
    response.writeHead(200, { "Content-Type": "text/event-stream" }).flushHeaders();
    const run = relayed({ agent: AGENT, request, url: gatewayUrl() });
    const calls = body.resume ?? [{ input: { orderId: body.message, amount: AMOUNT } }];
    await run.discover(["refund_order"]).catch(unlessUnavailable);
    await Promise.all(calls.map(({ input }) => submit(refunds, run, input)));
    response.end('data: {"type":"done"}\n\n');
  });
  return { url: loopbackUrl(await listen(server)), stop: () => close(server) };
}

/** Keeps two users deferring, answering and resuming refunds until `signal` aborts. */
export async function applyDeferredLoad(
  gateway: Gateway,
  refunds: DeferredRefunds,
  seed: number,
  signal: AbortSignal,
) {
  await Promise.all(
    [true, false].map(async (isRelayed) => {
      const random = randomOf(seed * 2 + Number(isRelayed));
      for (let n = 0; !signal.aborted; n++) {
        const orderId = `${isRelayed ? "relayed" : "attached"}-${n}`;
        refunds.set(orderId, { isRelayed, executions: [] });
        await refundOrder(gateway, refunds, orderId, (below) => random() % below);
      }
    }),
  );
}

async function refundOrder(gateway: Gateway, refunds: DeferredRefunds, orderId: string, pick) {
  const refund = refunds.get(orderId);
  const token = await gateway.token({ tenant: DEFERRING_TENANT, sub: orderId, roles: ["support"] });
  const options = { agent: AGENT, url: gateway.url, key: gateway.backendKey };
  const request = (method: string, path: string, body?: object) =>
    persist(async () => {
      const reply = await gateway.request(method, path, { token, body });
      return reply.status >= 500 ? undefined : reply;
    });

  let resumeId: string | undefined;
  if (refund.isRelayed) {
    // It is sent once: a second message would be another call.
    const body = { threadId: "t", message: orderId };
    await gateway.request("POST", `/v1/agents/${AGENT}/chat`, { token, body }).catch(() => {});
  } else {
    // A job that lost its reply makes the call again, which joins the request.
    resumeId = await persist(async () => {
      await using run = await attach({ ...options, token, threadId: "t" });
      await run.discover(["refund_order"]);
      await submit(refunds, run, { orderId, amount: AMOUNT });
      return run.deferred[0]?.resumeId;
    });
  }
  // So that a restarted conversation has sent the inbox all that it had.
  await request("GET", `/v1/agents/${AGENT}/transcript?threadId=t`);
  const [pending] = (await request("GET", "/v1/approvals")).body.approvals;
  if (!pending) return;

  const path = `/v1/approvals/${pending.authorizationId}`;
  async function deny(): Promise<void> {
    await pause(pick(30));
    refund.wasDenied = (await request("POST", path, { allow: false })).status === 204;
  }
  if (pick(6) === 0) return deny();
  refund.allowed = pick(3) === 0 ? 50 : AMOUNT;
  await request("POST", path, { allow: true, input: { orderId, amount: refund.allowed } });

  const claim = () =>
    persist(async () => {
      try {
        await using run = await resume({ ...options, resumeId });
        await submit(refunds, run, run.approved.input);
      } catch (error) {
        if (error instanceof NotResumableError) return error.state;
        throw error;
      }
    });
  const rivals = Array.from({ length: resumeId ? RIVALS : 0 }, claim);
  await Promise.all([...rivals, pick(5) === 0 && deny()]);
}

export function* deferredViolationsOf(
  refunds: DeferredRefunds,
  events: AuditEvent[],
): Generator<string> {
  const eventsOf = Map.groupBy(events, ({ principalId }) => principalId);
  for (const [orderId, { allowed, wasDenied, executions }] of refunds) {
    const logged = (eventsOf.get(orderId) ?? []).filter(({ code }) => code !== "already_released");
    const ofKind = (kind: string) => logged.filter((event) => event.kind === kind);
    const releases = ofKind("allowed_write");
    if (executions.length > 1 || releases.length > 1) yield `doubled: a deferred call (${orderId})`;
    for (const { amount, callId } of executions) {
      if (amount !== allowed || wasDenied) yield `unapproved: a deferred call (${orderId})`;
      if (releases[0]?.callId !== callId) yield `unrecorded: a claim (${orderId})`;
    }
    for (const { callId } of ofKind("approved")) {
      const endings = [...releases, ...ofKind("denied")].filter((event) => event.callId === callId);
      if (endings.length !== 1)
        yield `stuck: an approval ended ${endings.length} times (${orderId})`;
      if (endings[0]?.kind === "denied" && endings[0].code !== "denied_by_person") {
        yield `lost: an approval ended as ${endings[0].code} (${orderId})`;
      }
    }
  }
}
