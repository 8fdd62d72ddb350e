import { judge } from "../../src/core/approvals/evaluate.ts";
import { CountersignError } from "../../src/core/protocol/errors.ts";
import { enforceDeadlines, interruptLostRun } from "../../src/core/runs/deadlines.ts";
import { noteLostConnections, notePresence } from "../../src/core/runs/presence.ts";
import { refusal } from "../../src/server/auth/claims.ts";
import { createLedger } from "./memory-ledger.ts";
import { publish } from "./policies.ts";
import { Rules, violated } from "./rules.ts";

/**
 * Two conversations of one tenant around the real gate. It stands in for the Durable Objects: each
 * wait of theirs is a place where a request here can pause, be overtaken, or be lost.
 */
export class World {
  now = Date.UTC(2026, 0, 1);
  ids = 0;
  conversations = ["a", "b"].map((id) => ({
    id,
    ledger: createLedger(),
    streams: new Map(),
    tabs: 0,
  }));
  policies = [publish(1, 0)];
  /** The version that the isolate has cached. */
  cached = 0;
  isPolicyDown = false;
  total = 0;
  inbox = new Map();
  runs = [];
  attempts = [];
  /** Generators, each paused at a wait. */
  requests = [];

  constructor(seen) {
    this.rules = new Rules(this, seen);
  }

  get policy() {
    return this.policies.at(-1);
  }

  randomId = () => String(++this.ids);

  /** As the engine does: deadlines first, then the work. A refusal is returned, not thrown. */
  step(conversation, work = () => {}) {
    const { ledger, streams, tabs } = conversation;
    const step = { ledger, streams, now: this.now, randomId: this.randomId };
    if (tabs === 0) notePresence(step, false);
    enforceDeadlines(step);
    const { writes } = ledger;
    let result;
    try {
      result = work(step);
    } catch (error) {
      if (!(error instanceof CountersignError)) throw error;
      if (ledger.writes !== writes) violated("a refused step had already written");
      result = error;
    }
    this.rules.afterStep(conversation);
    return result;
  }

  restart(conversation) {
    this.requests = this.requests.filter((request) => request.conversation !== conversation);
    conversation.streams.clear();
    conversation.tabs = 0;
    const step = { ...conversation, now: this.now, randomId: this.randomId };
    noteLostConnections(step);
    interruptLostRun(step);
    this.rules.afterStep(conversation);
  }

  /** As the Tenant object does: the verdict and its charge are one step. */
  weigh(call) {
    if (this.isPolicyDown) {
      const denial = { code: "unavailable", reason: "down" };
      return { case: call, verdict: refusal(denial, call.knownVersion), charged: 0 };
    }
    if (call.fresh) this.cached = this.policies.length - 1;
    const totals = () => ({ all: this.total });
    const verdict = judge(this.policies[this.cached].policyContext, call, {
      now: this.now,
      totals,
    });
    const charged = (call.charging && verdict.charges?.[0]?.amount) || 0;
    this.total += charged;
    return { case: call, verdict, charged };
  }

  /** Starts a request, and takes it through `waits` of its waits. */
  send(conversation, steps, waits) {
    this.requests.push({ conversation, steps });
    this.resume(this.requests.at(-1), waits);
  }

  resume(request, waits) {
    for (let taken = 0; taken < waits; taken++) {
      if (!request.steps.next().done) continue;
      this.requests = this.requests.filter((other) => other !== request);
      return;
    }
  }
}
