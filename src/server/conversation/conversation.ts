import { DurableObject } from "cloudflare:workers";
import type { RunSettings } from "../../core/policy/agent.ts";
import type { Grant } from "../../core/protocol/approvals.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { type Answer, CLOSE_RECONNECTING } from "../../core/protocol/frames.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import type { CallReply, CallResult, Catalog, OpenedRun } from "../../core/protocol/runs.ts";
import type { Transcript } from "../../core/protocol/transcript.ts";
import type { Answerer } from "../../core/runs/answer.ts";
import type { Actor } from "../../core/runs/audit.ts";
import { openChild } from "../../core/runs/children.ts";
import { discover } from "../../core/runs/discover.ts";
import { activeGrants, revokeGrant } from "../../core/runs/grants.ts";
import { identityOf } from "../../core/runs/identity.ts";
import { cancelMcpRequest, wasCancelled } from "../../core/runs/mcp.ts";
import type { Caller } from "../../core/runs/run.ts";
import { attachRun, endRun, requireOpenRun, stopAll } from "../../core/runs/runs.ts";
import { cancel, report } from "../../core/runs/settle.ts";
import type { Submission } from "../../core/runs/submit.ts";
import { authorityOf } from "../auth/policy-context.ts";
import { type Reply, replyWith } from "../durable/rpc.ts";
import type { Env } from "../settings/env.ts";
import { takeAnswer } from "./answers.ts";
import { toOpenedRun } from "./backend.ts";
import { readConnection, toResponse } from "./client.ts";
import { openSocket, postMessage, Tickets } from "./connect.ts";
import { hold, watch } from "./hold.ts";
import { Engine } from "./host.ts";
import { erase } from "./retention.ts";
import { takeFrame } from "./socket-frames.ts";

/** The code that the runtime gives to a socket that ended without a close frame. */
const CLOSE_ABNORMAL = 1006;

/** One principal's thread with one agent. The Worker has verified whoever reaches it. */
export class Conversation extends DurableObject<Env> {
  #current = new Engine(this.ctx, this.env);
  /** Each socket's last frame, so that the next waits its turn across any I/O. */
  readonly #turns = new WeakMap<WebSocket, Promise<void>>();
  readonly #tickets = new Tickets();

  get #engine(): Engine {
    if (this.#current.isRetired) this.#current = new Engine(this.ctx, this.env);
    return this.#current;
  }

  /** Connections come by `fetch`, since RPC can return no socket. */
  override async fetch(request: Request): Promise<Response> {
    const connection = await readConnection(request);
    return toResponse(
      await replyWith(() =>
        connection.over === "socket"
          ? openSocket(this.#engine, connection)
          : postMessage(this.#engine, connection.turn),
      ),
    );
  }

  answer(given: Answer, by: Answerer): Promise<Reply<void>> {
    return replyWith(async () => {
      await takeAnswer(this.#engine, given, by);
      // So that whoever answered finds the inbox as they left it.
      await this.#engine.couriers.tenant.drain();
    });
  }

  grants(): Promise<Reply<Grant[]>> {
    return replyWith(() => this.#engine.step(activeGrants));
  }

  /** A Worker of 0.1.0 sends no `by`, without which the revocation could not be audited. */
  revokeGrant(grantId: string, by?: Actor): Promise<Reply<void>> {
    return replyWith(() => {
      if (!by)
        throw new CountersignError("unavailable", "the gateway is being upgraded; try again");
      this.#engine.step((step) => revokeGrant(step, grantId, by));
    });
  }

  stop(): Promise<Reply<void>> {
    return replyWith(() => this.#engine.step(stopAll));
  }

  transcript(before: number | undefined): Promise<Reply<Transcript>> {
    const { ledger } = this.#engine;
    return replyWith(() =>
      this.#engine.step(() => {
        const page = ledger.log.transcript(before, ledger.openRuns());
        const queued = ledger.queuedMessages();
        return queued.length > 0 ? { ...page, queued } : page;
      }),
    );
  }

  issueTicket(caller: Caller): Promise<Reply<string>> {
    return replyWith(() => this.#tickets.issue(caller, Date.now()));
  }

  redeemTicket(ticketId: string): Promise<Reply<Caller>> {
    return replyWith(() => this.#tickets.redeem(ticketId, Date.now()));
  }

  attach(caller: Caller, settings: RunSettings, policyVersion: number): Promise<Reply<OpenedRun>> {
    return replyWith(() => {
      const run = this.#engine.step((step) => attachRun(step, caller, settings, policyVersion));
      return toOpenedRun(this.env, run);
    });
  }

  openChild(parentId: string, agent: string): Promise<Reply<OpenedRun>> {
    return replyWith(async () => {
      const authority = await authorityOf(this.env, this.#identityOf(parentId));
      const child = this.#engine.step((step) => openChild(step, parentId, authority, agent));
      if ("reason" in child) throw new CountersignError("forbidden", child.reason);
      return toOpenedRun(this.env, child);
    });
  }

  /** Whom an open run acts for. */
  identityOf(runId: string): Promise<Reply<Identity>> {
    return replyWith(() => this.#identityOf(runId));
  }

  discover(
    runId: string,
    names: string[] | undefined,
    unguarded?: string[],
  ): Promise<Reply<Catalog>> {
    return replyWith(async () => {
      const authority = await authorityOf(this.env, this.#identityOf(runId));
      return this.#engine.step((step) => discover(step, runId, authority, names, unguarded));
    });
  }

  submit(submission: Submission): Promise<Reply<CallReply>> {
    return replyWith(() => hold(this.#engine, submission));
  }

  report(runId: string, result: CallResult): Promise<Reply<void>> {
    return replyWith(() => this.#engine.step((step) => report(step, runId, result)));
  }

  cancel(runId: string, attempt: string): Promise<Reply<void>> {
    return replyWith(() => this.#engine.step((step) => cancel(step, runId, attempt)));
  }

  watch(runId: string, attempt: string, forMs: number): Promise<Reply<void>> {
    return replyWith(() => watch(this.#engine, runId, attempt, forMs));
  }

  cancelMcpRequest(runId: string, requestKey: string): Promise<Reply<void>> {
    return replyWith(() => this.#engine.step((step) => cancelMcpRequest(step, runId, requestKey)));
  }

  isMcpRequestCancelled(runId: string, requestKey: string): Promise<Reply<boolean>> {
    return replyWith(() => this.#engine.step((step) => wasCancelled(step, runId, requestKey)));
  }

  endRun(runId: string): Promise<Reply<void>> {
    return replyWith(() => this.#engine.step((step) => endRun(step, runId, { type: "done" })));
  }

  erase(): Promise<Reply<void>> {
    return replyWith(async () => {
      if (await erase(this.#engine)) return;
      const message =
        "a conversation is in use, or its audit events have not reached D1; try again";
      throw new CountersignError("unavailable", message);
    });
  }

  override webSocketMessage(socket: WebSocket, data: string | ArrayBuffer): Promise<void> {
    return this.#inTurn(socket, () => takeFrame(this.#engine, socket, data));
  }

  /** It waits its turn, so that an answer sent just before the close still counts. */
  override webSocketClose(socket: WebSocket, code: number): Promise<void> {
    return this.#inTurn(socket, () => {
      // The close of a socket that an erasure ended must not bring the storage back.
      if (this.#current.isRetired) return;
      this.#engine.onSocketClosed(socket, code === CLOSE_ABNORMAL || code === CLOSE_RECONNECTING);
    });
  }

  override webSocketError(socket: WebSocket): Promise<void> {
    return this.webSocketClose(socket, CLOSE_ABNORMAL);
  }

  override alarm(): Promise<void> {
    return this.#engine.onAlarm();
  }

  #identityOf(runId: string): Identity {
    return this.#engine.step((step) => identityOf(step, requireOpenRun(step, runId)));
  }

  #inTurn(socket: WebSocket, work: () => void | Promise<void>): Promise<void> {
    const turn = (this.#turns.get(socket) ?? Promise.resolve()).then(work, work);
    this.#turns.set(socket, turn);
    return turn;
  }
}
