/**
 * Runs one conversation. A transaction is synchronous, so nothing interleaves with it. Whatever it
 * lacks is fetched here, and the transaction is run again. Production and the simulation both use
 * this class, each with its own `Platform`.
 */
import {
  type CallDecision,
  isOutage,
  isPaused,
  type PermitDecision,
} from "../approvals/decision.ts";
import { type History, mergeHistories, NO_HISTORY } from "../approvals/evaluate.ts";
import {
  type CallEvaluation,
  discard,
  evaluate,
  evaluateFromCache,
  type PolicySource,
} from "../approvals/evaluator.ts";
import { CountersignError } from "../protocol/errors.ts";
import type { AnswerBody } from "../protocol/frames.ts";
import type { Json, JsonObject } from "../protocol/json.ts";
import { TIMING } from "../protocol/limits.ts";
import type { CallReply } from "../protocol/runs.ts";
import { type Answerer, answer, type CheckedAnswer, requireAnswerable } from "./answer.ts";
import type { Poll, Submission } from "./attempts.ts";
import { enforceDeadlines, interruptLostRun, nextDeadline } from "./deadlines.ts";
import { noteDrop, noteIdentity, noteLostConnections, notePresence } from "./presence.ts";
import { awaitProxies, isAwaitingProxy, leaveProxied, waitsForPeopleUntil } from "./proxied.ts";
import type { ConversationStore, Transaction } from "./store.ts";
import { findStreamed, type StreamState } from "./stream-state.ts";
import { type Replied, submit } from "./submit.ts";

/** The storage, clock and network of a conversation. */
export interface Platform extends PolicySource {
  readonly store: ConversationStore;
  randomId(): string;
  digest(tool: string, input: Json, facts?: JsonObject): Promise<string>;
  /** Runs `work` atomically, then sends what it produced. Calls `onChanged` if state changed. */
  commit<T>(work: () => T): T;
  /** Whether any client is connected. */
  isConnected(now: number): boolean;
  knownPauses: Transaction["knownPauses"];
  /** Has `onAlarm` called at that time, or earlier. */
  wakeBy(at: number): void;
  /** Tries once to deliver what the tenant's inbox is owed. */
  flushInbox(): Promise<void>;
}

export type SettledReply = Exclude<CallReply, { status: "parked" }>;

/** The reply to each call, or the attempts that are still pending. */
export type Batch = { replies: SettledReply[] } | { parked: string[] };

/** What it added to the totals stands until its evaluation is discarded. */
interface HeldCall {
  permit: PermitDecision;
  evaluation: CallEvaluation | undefined;
}

interface Advance {
  held?: HeldCall;
  replied?: Replied;
  decision?: CallDecision;
  changed: Promise<void>;
}

const OUTAGE_RETRY_MS = 1000;
const PAUSE_RETRY_MS = 2000;
/** A proxied call waits longer for the stream, since only the stream has the model's id for it. */
const STREAM_WAIT = { tries: 10, proxiedTries: 100, everyMs: 5 };

export class Orchestrator {
  /** By run id. Kept in memory only, since a stream does not survive a restart either. */
  readonly streams = new Map<string, StreamState>();
  readonly #platform: Platform;
  #nextChange = Promise.withResolvers<void>();

  constructor(platform: Platform) {
    this.#platform = platform;
  }

  /** Call it once on start-up. A restart raises no event for the sockets and streams that it ends. */
  recover(): void {
    this.#commit((tx) => {
      if (!this.#platform.isConnected(tx.now)) noteLostConnections(tx);
      interruptLostRun(tx);
      awaitProxies(tx);
    });
  }

  /** Runs `work` on a conversation that is up to date with the clock and its connections. */
  transact<T>(work: (tx: Transaction) => T): T {
    const now = this.#platform.now();
    this.catchUp(now);
    return this.#commit(work, now);
  }

  /** Notes that the last client has left, and enforces the deadlines that have passed. */
  catchUp(now = this.#platform.now()): void {
    const { store } = this.#platform;
    const hasLeft = !this.#platform.isConnected(now) && store.presence().is === "connected";
    if (!hasLeft && now < this.#nextDeadline()) return;
    this.#commit((tx) => {
      if (hasLeft) notePresence(tx, false);
      enforceDeadlines(tx);
    }, now);
  }

  /** `wasDropped`: the connection ended without the client closing it. */
  onDisconnected(wasDropped: boolean): void {
    if (wasDropped) this.#commit(noteDrop);
    this.catchUp();
  }

  onAlarm(): void {
    this.catchUp();
    this.#scheduleAlarm();
  }

  onChanged(): void {
    this.#scheduleAlarm();
    this.#nextChange.resolve();
    this.#nextChange = Promise.withResolvers();
  }

  /** Submits a call, and holds the request for up to `waitSeconds` while the call is pending. */
  async submit(submission: Submission): Promise<CallReply> {
    const reply = await this.#submit(submission);
    if ("permit" in reply) throw new Error("a call that was submitted alone was held");
    return reply;
  }

  /**
   * Submits the calls of one reply of a model. None is released while another is pending, so that all
   * are released together, on the policy of that moment. It does not wait for people.
   */
  async submitTogether(submissions: Submission[]): Promise<Batch> {
    const parked = submissions.length > 1 ? await this.#findParked(submissions) : [];
    if (parked.length > 0) return { parked };
    const replies: SettledReply[] = [];
    for (const submission of submissions) {
      const { runId, attempt } = submission;
      let reply = await this.submit(submission);
      if (reply.status === "parked") {
        if (!replies.some(({ status }) => status === "allowed")) return { parked: [attempt] };
        // The policy or a total has just changed. The calls that are released must not wait for this one.
        this.transact((tx) => leaveProxied(tx, runId, attempt));
        reply = await this.submit(submission);
      }
      if (reply.status === "parked") throw new Error("a call that was left is still pending");
      replies.push(reply);
    }
    return { replies };
  }

  /** Each call is decided as if those before it had been released: on their history, and their totals. */
  async #findParked(submissions: Submission[]): Promise<string[]> {
    const parked: string[] = [];
    const charged: CallEvaluation[] = [];
    let history = NO_HISTORY;
    try {
      for (const submission of submissions) {
        const reply = await this.#submit(
          submission,
          submission.proxy?.obstacle ? undefined : history,
        );
        if ("permit" in reply) {
          const { untrusted, toolId = submission.tool } = reply.permit;
          history = mergeHistories(history, { untrusted, tools: [toolId] });
          if (reply.evaluation) charged.push(reply.evaluation);
        } else if (reply.status === "parked") {
          parked.push(submission.attempt);
        }
      }
      return parked;
    } finally {
      for (const evaluation of charged) await discard(this.#platform, evaluation);
    }
  }

  async #submit(submission: Submission, heldWith?: History): Promise<CallReply | HeldCall> {
    const platform = this.#platform;
    const poll = { ...submission, arrivedAt: platform.now(), heldWith };
    const until = poll.arrivedAt + (submission.waitSeconds ?? TIMING.maxWaitSeconds) * 1000;
    await this.#awaitStream(submission);
    for (;;) {
      const { held, replied, decision, changed } = await this.#advance(poll);
      if (held) return held;
      const now = platform.now();
      if (replied?.reply.status === "parked" && decision && isPaused(decision)) {
        // The request ends before the pause does, so that the release goes to a caller who is alive.
        await platform.sleep(poll.proxy ? PAUSE_RETRY_MS : Math.min(PAUSE_RETRY_MS, until - now));
        return replied.reply;
      }
      if (replied && (replied.recheckAt === undefined || now >= until)) return replied.reply;
      if (now >= until) {
        throw new CountersignError("unavailable", "the inbox could not be reached; ask again");
      }
      const hadOutage = !replied || (decision && isOutage(decision));
      const retryAt = hadOutage ? now + OUTAGE_RETRY_MS : Infinity;
      await this.#wait(Math.min(until, retryAt, replied?.recheckAt ?? Infinity), changed);
    }
  }

  /** Resolves once one attempt's call stops waiting for people, or after `forMs`. Releases nothing. */
  async watch(runId: string, attempts: string[], forMs: number): Promise<void> {
    const until = this.#platform.now() + forMs;
    while (this.#platform.now() < until) {
      const waitsUntil = this.transact((tx) =>
        Math.min(...attempts.map((attempt) => waitsForPeopleUntil(tx, runId, attempt))),
      );
      if (waitsUntil <= this.#platform.now()) return;
      await this.#wait(Math.min(until, waitsUntil));
    }
  }

  /** Takes an answer, from any route. Only one that edits the call needs an evaluation. */
  async answer(given: AnswerBody, by: Answerer): Promise<void> {
    const { input, ...rest } = given;
    const { identity } = by;
    if (identity) this.transact((tx) => noteIdentity(tx, identity));
    // An approval must not be accepted for a call whose proxy a restart may have ended.
    while (this.transact((tx) => isAwaitingProxy(tx, given.authorizationId))) {
      await this.#wait(Infinity);
    }
    const checked: CheckedAnswer = rest;
    if (given.allow && input !== undefined) {
      const { call } = this.transact((tx) => requireAnswerable(tx, given, by));
      const inputDigest = await this.#platform.digest(call.tool, input, call.state.request.facts);
      const contentDigest = await this.#platform.digest(call.tool, input);
      checked.edit = { input, inputDigest, contentDigest };
    }
    let evaluation: CallEvaluation | undefined;
    for (;;) {
      const lacking = this.transact((tx) => answer(tx, checked, by, evaluation));
      if (!lacking) return;
      evaluation = await evaluate(this.#platform, lacking.call);
    }
  }

  /** Takes a call as far as it can go without a person. It has no reply while the inbox is down. */
  async #advance(poll: Poll): Promise<Advance> {
    let evaluation: CallEvaluation | undefined;
    let hasFlushed = false;
    for (;;) {
      const progress = this.transact((tx) => submit(tx, poll, evaluation));
      const changed = this.#nextChange.promise;
      const decision = evaluation?.decision;
      if (progress.is === "held") return { held: { permit: progress.permit, evaluation }, changed };
      // An evaluation is valid for one transaction, and is never kept across a wait.
      if (evaluation && !(progress.is === "reply" && progress.released)) {
        await discard(this.#platform, evaluation);
      }
      evaluation = undefined;
      if (progress.is === "reply") return { replied: progress, decision, changed };
      if (progress.is === "needs_evaluation") {
        evaluation = await evaluate(this.#platform, progress.call);
      } else if (hasFlushed) {
        return { changed };
      } else {
        await this.#platform.flushInbox();
        hasFlushed = true;
      }
    }
  }

  /** A guard can be faster than its backend's stream. A short wait keeps the frames in order. */
  async #awaitStream(submission: Submission): Promise<void> {
    const { runId, attempt, proxy } = submission;
    if (proxy?.withholds) return;
    if (!this.streams.has(runId) || this.#platform.store.findAttempt(runId, attempt)) return;
    for (let tries = proxy ? STREAM_WAIT.proxiedTries : STREAM_WAIT.tries; tries > 0; tries--) {
      const stream = this.streams.get(runId);
      if (!stream || findStreamed(stream, submission)) return;
      await this.#platform.sleep(STREAM_WAIT.everyMs);
    }
  }

  /** Resolves on a change, at the next deadline, or at `until`. */
  #wait(until: number, changed = this.#nextChange.promise): Promise<void> {
    const wakeAt = Math.min(until, this.#nextDeadline());
    return this.#platform.sleep(wakeAt - this.#platform.now(), changed);
  }

  #scheduleAlarm(): void {
    const deadline = this.#nextDeadline();
    if (deadline < Infinity) this.#platform.wakeBy(deadline);
  }

  #nextDeadline(): number {
    return nextDeadline(this.#transactionAt(this.#platform.now()));
  }

  #commit<T>(work: (tx: Transaction) => T, now = this.#platform.now()): T {
    return this.#platform.commit(() => work(this.#transactionAt(now)));
  }

  #transactionAt(now: number): Transaction {
    const platform = this.#platform;
    return {
      store: platform.store,
      streams: this.streams,
      now,
      randomId: () => platform.randomId(),
      evaluateFromCache: (call) => evaluateFromCache(platform, call),
      knownPauses: platform.knownPauses,
    };
  }
}
