import { CountersignError } from "../../core/protocol/errors.ts";
import { enforceDeadlines, interruptLostRun, nextDeadline } from "../../core/runs/deadlines.ts";
import { doubtMcpCallers } from "../../core/runs/mcp.ts";
import { noteDrop, noteLostConnections, notePresence } from "../../core/runs/presence.ts";
import { relayedRun } from "../../core/runs/runs.ts";
import { announceListed } from "../../core/runs/settle.ts";
import type { Step } from "../../core/runs/store.ts";
import type { StreamState } from "../../core/runs/stream-state.ts";
import { Alarm } from "../durable/alarm.ts";
import { migrate } from "../durable/migrate.ts";
import { logFailure } from "../log.ts";
import type { Env } from "../settings/env.ts";
import { EventStreams } from "./event-streams.ts";
import { type Couriers, couriersOf } from "./outboxes.ts";
import { relay } from "./relay.ts";
import { tidy, tidyAt } from "./retention.ts";
import { SCHEMA } from "./schema.ts";
import { Sockets } from "./sockets.ts";
import { type Aftermath, SqlLedger } from "./sql-store.ts";
import { verdictAtOnce } from "./verdicts.ts";

/** A backend's request holds off eviction for 15 minutes. After that, 70 s with no event can end it. */
const RELAY_HEARTBEAT_MS = 60_000;

/** Runs the gate's pure steps: each is committed whole, and only then is anybody told of it. */
export class Engine {
  readonly env: Env;
  readonly storage: DurableObjectStorage;
  readonly ledger: SqlLedger;
  readonly couriers: Couriers;
  readonly sockets: Sockets;
  readonly eventStreams: EventStreams;
  readonly streams = new Map<string, StreamState>();
  readonly #state: DurableObjectState;
  readonly #alarm: Alarm;
  readonly #waiters = new Set<() => void>();
  readonly #judgeAtOnce: Step["judgeAtOnce"] = (call) => verdictAtOnce(this.env, call);
  #revision = 0;
  #isRetired = false;
  #relaying: { runId: string; abort: AbortController } | undefined;

  constructor(state: DurableObjectState, env: Env) {
    migrate(state.storage, SCHEMA);
    this.env = env;
    this.storage = state.storage;
    this.#state = state;
    this.couriers = couriersOf(state, env, (ids) => this.step((step) => announceListed(step, ids)));
    this.#alarm = new Alarm(state.storage);
    this.ledger = new SqlLedger(state.storage, this.couriers);
    this.sockets = new Sockets(state);
    this.eventStreams = new EventStreams({
      isUrgent: () => this.ledger.openCalls().length > 0,
      onLeft: () => this.catchUp(),
    });

    // A restart raises no event for the sockets and the stream that it cost.
    this.#commit((step) => {
      if (this.connections === 0) noteLostConnections(step);
      interruptLostRun(step);
      doubtMcpCallers(step);
    });
    this.#alarm.wakeBy(tidyAt(this));
  }

  get connections(): number {
    return this.sockets.count + this.eventStreams.count;
  }

  /** Does `work` on a conversation that is up to date with the clock and its connections. */
  step<T>(work: (step: Step) => T): T {
    const now = Date.now();
    this.catchUp(now);
    return this.#commit(work, now);
  }

  catchUp(now = Date.now()): void {
    this.sockets.closeSilent(now);
    const hasLeft = this.connections === 0 && this.ledger.presence().is === "connected";
    if (!hasLeft && now < (nextDeadline(this.#stepAt(now)) ?? Infinity)) return;
    this.#commit((step) => {
      if (hasLeft) notePresence(step, false);
      enforceDeadlines(step);
    }, now);
  }

  onSocketClosed(socket: WebSocket, wasDropped: boolean): void {
    const wasThere = this.sockets.callerOf(socket) !== undefined;
    this.sockets.close(socket);
    if (wasThere && wasDropped) this.#commit(noteDrop);
    this.catchUp();
  }

  /** Counts the steps that have changed something. */
  get revision(): number {
    return this.#revision;
  }

  /** Resolves when something has changed since `revision`, a deadline has come, or at `until`. */
  async changed(revision: number, until: number): Promise<void> {
    if (revision !== this.#revision) return;
    const now = Date.now();
    const wakeAt = Math.min(until, nextDeadline(this.#stepAt(now)) ?? Infinity);
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        this.#waiters.delete(wake);
        resolve();
      };
      const timer = setTimeout(wake, wakeAt - now);
      this.#waiters.add(wake);
    });
  }

  onAlarm(): Promise<void> {
    return this.#alarm.handle(async () => {
      this.catchUp();
      this.#scheduleDeadlines();
      for (const courier of Object.values(this.couriers)) {
        this.#alarm.wakeBy(courier.dueAt(Date.now()));
        // Not awaited: the next alarm would wait for it, and a deadline must not wait for a webhook.
        this.#state.waitUntil(courier.drain());
      }
      if (!(await tidy(this))) this.#alarm.wakeBy(tidyAt(this));
    });
  }

  get isRetired(): boolean {
    return this.#isRetired;
  }

  /** Deletes the storage and the alarm. Whoever comes next needs a new engine. */
  async retire(): Promise<void> {
    this.#isRetired = true;
    for (const courier of Object.values(this.couriers)) courier.retire();
    await this.storage.deleteAll();
    await this.storage.deleteAlarm();
  }

  #commit<T>(work: (step: Step) => T, now = Date.now()): T {
    if (this.#isRetired) throw new CountersignError("unavailable", "this conversation was erased");
    let result: T;
    try {
      result = this.#state.storage.transactionSync(() => work(this.#stepAt(now)));
    } catch (error) {
      // A step refuses before it writes. If one failed halfway, memory no longer matches storage.
      if (this.ledger.takeAftermath()) {
        logFailure("step_failed", error);
        this.#state.abort("a step failed halfway");
      }
      throw error;
    }
    const aftermath = this.ledger.takeAftermath();
    if (aftermath) this.#carryOut(aftermath);
    return result;
  }

  /** The output gate holds all of this back until the commit is durable. */
  #carryOut({ frames, relays, couriers, changed }: Aftermath): void {
    const connections = this.connections;
    for (const { frame, run } of frames) {
      const text = JSON.stringify(frame);
      this.sockets.broadcast(text, run);
      this.eventStreams.broadcast(text, run);
    }
    for (const courier of couriers) {
      if (courier.flushSoon()) this.#alarm.wakeBy(courier.dueAt(Date.now()));
    }
    if (changed) {
      this.#revision += 1;
      this.#followRelayedRun(relays);
      this.#scheduleDeadlines();
      for (const wake of this.#waiters) wake();
    }
    if (this.connections < connections) this.catchUp();
  }

  #followRelayedRun(relays: Aftermath["relays"]): void {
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
    this.#state.waitUntil(relay(this, started.run, started.turn, abort.signal));
  }

  #scheduleDeadlines(): void {
    const now = Date.now();
    const deadline = nextDeadline(this.#stepAt(now));
    if (deadline === undefined) return;
    const heartbeat = this.#relaying ? now + RELAY_HEARTBEAT_MS : Infinity;
    this.#alarm.wakeBy(Math.min(deadline, heartbeat, this.sockets.nextSilenceCheck(now)));
  }

  #stepAt(now: number): Step {
    return {
      ledger: this.ledger,
      streams: this.streams,
      now,
      randomId,
      judgeAtOnce: this.#judgeAtOnce,
    };
  }
}

function randomId(): string {
  return crypto.getRandomValues(new Uint8Array(16)).toHex();
}
