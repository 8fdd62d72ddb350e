/** The Durable Object's side of a conversation: its storage, connections, outboxes and alarm. */
import { isAwaited } from "../../core/approvals/call.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import { callDigestOf } from "../../core/protocol/tool-input.ts";
import { announceListed } from "../../core/runs/answer.ts";
import { Orchestrator } from "../../core/runs/orchestrator.ts";
import { identityOf } from "../../core/runs/presence.ts";
import type { RelayedTurn, Run } from "../../core/runs/run.ts";
import { relayedRun, requireOpenRun } from "../../core/runs/runs.ts";
import type { Transaction } from "../../core/runs/store.ts";
import { randomId } from "../clock.ts";
import { PolicyCache } from "../db/policy-cache.ts";
import { Alarm, migrate } from "../durable/object.ts";
import { logFailure } from "../log.ts";
import type { Env } from "../settings/settings.ts";
import { policySourceOf } from "../tenant/client.ts";
import { EventStreams } from "./event-streams.ts";
import { SqlExchangeStore } from "./exchange-store.ts";
import { McpSessions } from "./mcp-sessions.ts";
import { type Outboxes, outboxesOf } from "./outboxes.ts";
import { PauseWatch } from "./pause-watch.ts";
import { SCHEMA } from "./schema.ts";
import { Sockets } from "./sockets.ts";
import { type Effects, SqlStore } from "./sql-store.ts";

/** Calls a run's backend and relays its stream, until `signal` aborts. */
type Relay = (host: Host, run: Run, turn: RelayedTurn, signal: AbortSignal) => Promise<void>;

/** A backend's request holds off eviction for 15 minutes. After that, 70 s with no event can end it. */
const RELAY_HEARTBEAT_MS = 60_000;

export class Host {
  readonly env: Env;
  readonly storage: DurableObjectStorage;
  readonly store: SqlStore;
  readonly exchanges: SqlExchangeStore;
  readonly mcp: McpSessions;
  readonly outboxes: Outboxes;
  readonly sockets: Sockets;
  readonly eventStreams: EventStreams;
  readonly alarm: Alarm;
  readonly orchestrator: Orchestrator;
  readonly #state: DurableObjectState;
  readonly #relay: Relay;
  readonly #pauseWatch: PauseWatch;
  #isRetired = false;
  #relaying: { runId: string; abort: AbortController } | undefined;

  constructor(state: DurableObjectState, env: Env, relay: Relay) {
    migrate(state.storage, SCHEMA);
    this.env = env;
    this.storage = state.storage;
    this.#state = state;
    this.#relay = relay;
    this.outboxes = outboxesOf(state, env, (ids) => this.transact((tx) => announceListed(tx, ids)));
    this.alarm = new Alarm(state.storage);
    this.store = new SqlStore(state.storage, this.outboxes);
    this.exchanges = new SqlExchangeStore(state.storage);
    this.mcp = new McpSessions(state, env);
    this.sockets = new Sockets(state);
    this.eventStreams = new EventStreams({
      isUrgent: () => this.store.openCalls().some(isAwaited),
      onLeft: () => this.orchestrator.catchUp(),
    });
    this.#pauseWatch = new PauseWatch(env.DB, {
      busyTenant: () => (this.#isBusy() ? this.store.openRuns()[0]?.identity.tenantId : undefined),
      isRelaying: () => this.#relaying !== undefined,
      wakeBy: (at) => this.alarm.wakeBy(at),
      onRead: () => this.orchestrator.catchUp(),
    });
    const source = policySourceOf(env);
    this.orchestrator = new Orchestrator({
      ...source,
      sleep: (ms, interrupt) => this.#pauseWatch.whileHolding(source.sleep(ms, interrupt)),
      store: this.store,
      randomId,
      digest: callDigestOf,
      commit: (work) => this.#commit(work),
      isConnected: (now) => {
        this.sockets.closeSilent(now);
        return this.connections > 0;
      },
      knownPauses: (tenantId) => PolicyCache.of(env.DB).knownPauses(tenantId),
      wakeBy: (at) => this.#wakeBy(at),
      flushInbox: () => this.outboxes.tenant.drain(),
    });
    this.orchestrator.recover();
    this.#pauseWatch.update();
  }

  get connections(): number {
    return this.sockets.count + this.eventStreams.count;
  }

  get isRetired(): boolean {
    return this.#isRetired;
  }

  transact<T>(work: (tx: Transaction) => T): T {
    return this.orchestrator.transact(work);
  }

  /** Whom an open run acts for. */
  identityOf(runId: string): Identity {
    return this.transact((tx) => identityOf(tx, requireOpenRun(tx, runId)));
  }

  onSocketClosed(socket: WebSocket, wasDropped: boolean): void {
    const wasOpen = this.sockets.callerOf(socket) !== undefined;
    this.sockets.close(socket);
    this.orchestrator.onDisconnected(wasOpen && wasDropped);
  }

  onAlarm(): void {
    this.orchestrator.onAlarm();
    this.#state.waitUntil(this.#pauseWatch.read());
    for (const outbox of Object.values(this.outboxes)) {
      this.alarm.wakeBy(outbox.dueAt(Date.now()));
      // Not awaited: the next alarm would wait for it, and a deadline must not wait for a webhook.
      this.#state.waitUntil(outbox.drain());
    }
  }

  /** Deletes the storage and the alarm. The next request needs a new host. */
  async retire(): Promise<void> {
    this.#isRetired = true;
    for (const outbox of Object.values(this.outboxes)) outbox.retire();
    this.mcp.closeAll();
    await this.storage.deleteAll();
    await this.storage.deleteAlarm();
  }

  #commit<T>(work: () => T): T {
    if (this.#isRetired) throw new CountersignError("unavailable", "this conversation was erased");
    let result: T;
    try {
      result = this.storage.transactionSync(work);
    } catch (error) {
      // A transaction refuses before it writes. If one failed halfway, memory no longer matches storage.
      if (this.store.takeEffects()) {
        logFailure("step_failed", error);
        this.#state.abort("a transaction failed halfway");
      }
      throw error;
    }
    const effects = this.store.takeEffects();
    if (effects) this.#carryOut(effects);
    return result;
  }

  /** The runtime's output gate holds all of this back until the commit is durable. */
  #carryOut({ frames, relays, outboxes, changed }: Effects): void {
    const connections = this.connections;
    for (const { frame, run } of frames) {
      const text = JSON.stringify(frame);
      this.sockets.broadcast(text, run);
      this.eventStreams.broadcast(text, run);
    }
    for (const outbox of outboxes) {
      if (outbox.flushSoon()) this.alarm.wakeBy(outbox.dueAt(Date.now()));
    }
    if (changed) {
      this.#followRelayedRun(relays);
      this.orchestrator.onChanged();
      this.#pauseWatch.update();
    }
    if (this.connections < connections) this.orchestrator.catchUp();
  }

  #isBusy(): boolean {
    return this.#relaying !== undefined || this.store.openCalls().some(isAwaited);
  }

  #followRelayedRun(relays: Effects["relays"]): void {
    const runId = relayedRun(this)?.id;
    if (this.#relaying && this.#relaying.runId !== runId) {
      this.#relaying.abort.abort();
      this.#relaying = undefined;
    }
    if (runId === undefined) this.eventStreams.endAll();

    const started = relays.find(({ run }) => run.id === runId);
    if (!started) return;
    const abort = new AbortController();
    this.#relaying = { runId: started.run.id, abort };
    this.#state.waitUntil(this.#relay(this, started.run, started.turn, abort.signal));
  }

  #wakeBy(deadline: number): void {
    const now = Date.now();
    const heartbeat = this.#relaying ? now + RELAY_HEARTBEAT_MS : Infinity;
    // Only a run depends on who is connected. A deferred call must not be woken for an open tab.
    const hasRuns = this.store.openRuns().length > 0;
    const silenceCheck = hasRuns ? this.sockets.nextSilenceCheck(now) : Infinity;
    this.alarm.wakeBy(Math.min(deadline, heartbeat, silenceCheck));
  }
}
