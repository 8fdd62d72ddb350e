import { DurableObject } from "cloudflare:workers";
import { closeExchange, type Exchange, noteUndelivered } from "../../core/model-proxy/exchanges.ts";
import type { StoredReply } from "../../core/model-proxy/stored-reply.ts";
import type { RunSettings } from "../../core/policy/agent.ts";
import type { Grant } from "../../core/protocol/approvals.ts";
import type { Denial } from "../../core/protocol/decision.ts";
import { CountersignError, type ResumeState } from "../../core/protocol/errors.ts";
import { type AnswerBody, CLOSE_RECONNECTING } from "../../core/protocol/frames.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import type { OutcomeSettlement } from "../../core/protocol/outcomes.ts";
import type { CallReply, Catalog, OpenedRun, ResumedRunReply } from "../../core/protocol/runs.ts";
import type { Transcript } from "../../core/protocol/transcript.ts";
import type { Answerer } from "../../core/runs/answer.ts";
import { cancel, type Report, report, type Submission } from "../../core/runs/attempts.ts";
import { openChild } from "../../core/runs/children.ts";
import { revokeProgram } from "../../core/runs/deadlines.ts";
import { discover } from "../../core/runs/discover.ts";
import { activeGrants, revokeGrant } from "../../core/runs/grants.ts";
import type { Batch } from "../../core/runs/orchestrator.ts";
import { abandonProxied, cancelProxied, routerRun, wasCancelled } from "../../core/runs/proxied.ts";
import type { Caller, ConversationActor } from "../../core/runs/run.ts";
import { attachRun, endRun, stopAll } from "../../core/runs/runs.ts";
import { settleOutcome } from "../../core/runs/unknown-outcomes.ts";
import { loadPolicyContext } from "../db/policy-cache.ts";
import { type Reply, replyWith } from "../durable/object.ts";
import type { Env } from "../settings/settings.ts";
import { toOpenedRun } from "./backend.ts";
import { openSocket, postMessage, readConnection, Tickets, toResponse } from "./connect.ts";
import {
  type OpenRequest,
  open,
  type RecallRequest,
  type Recollection,
  recall,
  submitTogether,
} from "./exchanges.ts";
import { Host } from "./host.ts";
import type { OpenSession, Routes, SessionRequest, ToolRoute } from "./mcp-sessions.ts";
import { relay } from "./relay.ts";
import { openResumedRun } from "./resume.ts";
import { erase, prune, schedulePruning } from "./retention.ts";
import { takeFrame } from "./socket-frames.ts";
import type { ConversationOwner } from "./sql-store.ts";

/** The code that the runtime gives to a socket that ended without a close frame. */
const CLOSE_ABNORMAL = 1006;

/** How the MCP endpoint describes a proxied call. Objects of release 0.1.0 read this form. */
export interface McpOptions {
  requestKey: string;
  timeoutMs: number;
  obstacle?: Denial;
}

/** One principal's thread with one agent. The Worker has verified whoever reaches it. */
export class Conversation extends DurableObject<Env> {
  #current = this.#start();
  /** The work on each socket's last frame, so that frames are handled in order. */
  readonly #turns = new WeakMap<WebSocket, Promise<void>>();
  readonly #tickets = new Tickets();

  get #host(): Host {
    if (this.#current.isRetired) this.#current = this.#start();
    return this.#current;
  }

  /** Connections come by `fetch`, since RPC can return no socket. */
  override async fetch(request: Request): Promise<Response> {
    const connection = await readConnection(request);
    return toResponse(
      await replyWith(() =>
        connection.over === "socket"
          ? openSocket(this.#host, connection)
          : postMessage(this.#host, connection.turn),
      ),
    );
  }

  answer(given: AnswerBody, by: Answerer): Promise<Reply<void>> {
    return replyWith(async () => {
      await this.#host.orchestrator.answer(given, by);
      // So that whoever answered finds the inbox as they left it.
      await this.#host.outboxes.tenant.drain();
    });
  }

  requester(): Promise<Reply<Identity | undefined>> {
    return replyWith(() => this.#host.store.identity());
  }

  grants(): Promise<Reply<Grant[]>> {
    return replyWith(() => this.#host.transact(activeGrants));
  }

  /** A Worker of 0.1.0 sends no `by`, without which the revocation could not be audited. */
  revokeGrant(grantId: string, by?: ConversationActor): Promise<Reply<void>> {
    return replyWith(() => {
      if (!by)
        throw new CountersignError("unavailable", "the gateway is being upgraded; try again");
      this.#host.transact((tx) => revokeGrant(tx, grantId, by));
    });
  }

  stop(): Promise<Reply<void>> {
    return replyWith(() => this.#host.transact(stopAll));
  }

  transcript(before: number | undefined): Promise<Reply<Transcript>> {
    const { store } = this.#host;
    return replyWith(() =>
      this.#host.transact(() => {
        const page = store.log.transcript(store, before);
        const queued = store.queuedMessages();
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
      const run = this.#host.transact((tx) => attachRun(tx, caller, settings, policyVersion));
      return toOpenedRun(this.env, run);
    });
  }

  resume(
    agent: string,
    resumeId: string,
    keyId?: string,
  ): Promise<Reply<ResumedRunReply | ResumeState>> {
    return replyWith(() => openResumedRun(this.#host, agent, resumeId, keyId));
  }

  revokeKey(): Promise<Reply<void>> {
    return replyWith(() => this.#host.transact(revokeProgram));
  }

  openChild(parentId: string, agent: string): Promise<Reply<OpenedRun>> {
    return replyWith(async () => {
      // A pause of the parent would not end a child that opened just after it was set.
      const identity = this.#host.identityOf(parentId);
      const policyContext = await loadPolicyContext(this.env, identity, { fresh: true });
      const child = this.#host.transact((tx) => openChild(tx, parentId, policyContext, agent));
      if ("reason" in child) throw new CountersignError("forbidden", child.reason);
      return toOpenedRun(this.env, child);
    });
  }

  /** Whom an open run acts for. */
  identityOf(runId: string): Promise<Reply<Identity>> {
    return replyWith(() => this.#host.identityOf(runId));
  }

  discover(
    runId: string,
    names: string[] | undefined,
    unguarded?: string[],
  ): Promise<Reply<Catalog>> {
    return replyWith(async () => {
      const policyContext = await loadPolicyContext(this.env, this.#host.identityOf(runId));
      return this.#host.transact((tx) => discover(tx, runId, policyContext, names, unguarded));
    });
  }

  submit({ mcp, ...submission }: Submission & { mcp?: McpOptions }): Promise<Reply<CallReply>> {
    const proxy = mcp && { key: mcp.requestKey, timeoutMs: mcp.timeoutMs, obstacle: mcp.obstacle };
    return replyWith(() => this.#host.orchestrator.submit({ proxy, ...submission }));
  }

  report(runId: string, result: Report): Promise<Reply<void>> {
    return replyWith(() => this.#host.transact((tx) => report(tx, runId, result)));
  }

  cancel(runId: string, attempt: string): Promise<Reply<void>> {
    return replyWith(() => this.#host.transact((tx) => cancel(tx, runId, attempt)));
  }

  abandon(runId: string, attempt: string): Promise<Reply<void>> {
    return replyWith(() => this.#host.transact((tx) => abandonProxied(tx, runId, attempt)));
  }

  /** False if it has no such call, because that was pruned or erased, or has its outcome. */
  settleOutcome(callId: string, given: OutcomeSettlement, by: string): Promise<Reply<boolean>> {
    return replyWith(async () => {
      const { tenant } = this.#host.outboxes;
      const isSettled = this.#host.transact((tx) => settleOutcome(tx, callId, given, by));
      // The tenant's list must be up to date before anybody reads it, or settles the call there.
      await tenant.drain();
      if (isSettled || tenant.backlog() === 0) return isSettled;
      throw new CountersignError("unavailable", "the tenant's list is behind; try again");
    });
  }

  watch(runId: string, attempt: string | string[], forMs: number): Promise<Reply<void>> {
    return replyWith(() => this.#host.orchestrator.watch(runId, [attempt].flat(), forMs));
  }

  cancelMcpRequest(runId: string, requestKey: string): Promise<Reply<void>> {
    return replyWith(() => this.#host.transact((tx) => cancelProxied(tx, runId, requestKey)));
  }

  isMcpRequestCancelled(runId: string, requestKey: string): Promise<Reply<boolean>> {
    return replyWith(() => this.#host.transact((tx) => wasCancelled(tx, runId, requestKey)));
  }

  routerRun(caller: Caller, settings: RunSettings, policyVersion: number): Promise<Reply<string>> {
    return replyWith(() =>
      this.#host.transact((tx) => routerRun(tx, caller, settings, policyVersion).id),
    );
  }

  /** `owner` is given where no run has told the tenant of this conversation, so that an erasure finds it. */
  openMcpSession(request: SessionRequest, owner?: ConversationOwner): Promise<Reply<OpenSession>> {
    const host = this.#host;
    return replyWith(() => {
      if (owner) host.transact(() => host.store.setListed(true, owner));
      return host.mcp.open(request);
    });
  }

  setMcpLogLevel(level: string): Promise<Reply<void>> {
    return replyWith(() => this.#host.mcp.setLogLevel(level));
  }

  findMcpRoute(
    agent: string,
    version: string,
    tool: string,
  ): Promise<Reply<ToolRoute | undefined>> {
    return replyWith(() => this.#host.mcp.findRoute(agent, version, tool));
  }

  saveMcpRoutes(agent: string, routes: Routes): Promise<Reply<void>> {
    return replyWith(() => this.#host.mcp.saveRoutes(agent, routes));
  }

  recall(request: RecallRequest): Promise<Reply<Recollection>> {
    return replyWith(() => recall(this.#host, request));
  }

  openExchange(request: OpenRequest): Promise<Reply<string>> {
    return replyWith(() => open(this.#host, request));
  }

  submitTogether(exchange: Exchange, submissions: Submission[]): Promise<Reply<Batch>> {
    return replyWith(() => submitTogether(this.#host, exchange, submissions));
  }

  noteUndelivered(exchange: Exchange, round: StoredReply): Promise<Reply<void>> {
    const host = this.#host;
    return replyWith(() =>
      host.transact((tx) => noteUndelivered(tx, host.exchanges, exchange, round)),
    );
  }

  closeExchange(exchange: Exchange, attempts: string[], reply?: StoredReply): Promise<Reply<void>> {
    const host = this.#host;
    return replyWith(() =>
      host.transact((tx) => closeExchange(tx, host.exchanges, exchange, attempts, reply)),
    );
  }

  endRun(runId: string): Promise<Reply<void>> {
    return replyWith(() => this.#host.transact((tx) => endRun(tx, runId, { type: "done" })));
  }

  erase(): Promise<Reply<void>> {
    return replyWith(async () => {
      if (await erase(this.#host)) return;
      const message =
        "a conversation is in use, or its audit events have not reached D1; try again";
      throw new CountersignError("unavailable", message);
    });
  }

  override webSocketMessage(socket: WebSocket, data: string | ArrayBuffer): Promise<void> {
    return this.#inTurn(socket, () => takeFrame(this.#host, socket, data));
  }

  /** It waits its turn, so that an answer sent just before the close still counts. */
  override webSocketClose(socket: WebSocket, code: number): Promise<void> {
    return this.#inTurn(socket, () => {
      // The close of a socket that an erasure ended must not bring the storage back.
      if (this.#current.isRetired) return;
      this.#host.onSocketClosed(socket, code === CLOSE_ABNORMAL || code === CLOSE_RECONNECTING);
    });
  }

  override webSocketError(socket: WebSocket): Promise<void> {
    return this.webSocketClose(socket, CLOSE_ABNORMAL);
  }

  override alarm(): Promise<void> {
    const host = this.#host;
    return host.alarm.handle(async () => {
      host.onAlarm();
      if (!(await prune(host))) schedulePruning(host);
    });
  }

  #start(): Host {
    const host = new Host(this.ctx, this.env, relay);
    schedulePruning(host);
    return host;
  }

  #inTurn(socket: WebSocket, work: () => void | Promise<void>): Promise<void> {
    const turn = (this.#turns.get(socket) ?? Promise.resolve()).then(work, work);
    this.#turns.set(socket, turn);
    return turn;
  }
}
