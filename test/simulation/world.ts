import { evaluateAndCharge } from "../../src/core/approvals/evaluator.ts";
import { CountersignError } from "../../src/core/protocol/errors.ts";
import { announceListed } from "../../src/core/runs/answer.ts";
import { Orchestrator } from "../../src/core/runs/orchestrator.ts";
import { createStore } from "./memory-store.ts";
import { publish } from "./policies.ts";
import { Rules } from "./rules.ts";
import { Scheduler } from "./scheduler.ts";
import { violated } from "./violation.ts";

const POLICY_CACHE_MS = 5000;

export const digestOf = (tool, { amount }, facts?) => `${tool} ${amount} ${facts?.edition ?? ""};`;

/** Two conversations of one tenant. Each is production's `Orchestrator`, on a simulated platform. */
export class World {
  scheduler = new Scheduler(Date.UTC(2026, 0, 1));
  /** What a backend finds when it looks up a call's facts. */
  edition = 1;
  isPolicyDown = false;
  isInboxDown = false;
  total = 0;
  inbox = new Map();
  runs = [];
  attempts = [];
  /** The attempts of each reply of a model. */
  batches = [];
  #cache = { until: 0 };
  #ids = 0;

  constructor(seen, variant) {
    this.policies = [publish(variant, 0)];
    this.isOffice = this.policy.isOffice;
    this.rules = new Rules(this, seen);
    this.conversations = ["a", "b"].map((id) => ({ id, store: createStore(), alarmAt: Infinity }));
    for (const conversation of this.conversations) this.restart(conversation);
  }

  get now() {
    return this.scheduler.now;
  }

  get policy() {
    return this.policies.at(-1);
  }

  randomId = () => String(++this.#ids);

  /** A request that needs no I/O. A refusal is returned, not thrown. */
  transact(conversation, work) {
    try {
      return conversation.orchestrator.transact((tx) => {
        this.rules.office.beforeWork(conversation, this.#cache.policy?.pauses ?? []);
        return work(tx);
      });
    } catch (error) {
      if (error instanceof CountersignError) return error;
      throw error;
    }
  }

  /** Requests under way, connections and memory are lost. The store and the alarm are kept. */
  restart(conversation) {
    this.scheduler.drop(conversation);
    conversation.tabs = 0;
    conversation.orchestrator = new Orchestrator(this.#platformOf(conversation));
    this.#followBatches(conversation.orchestrator);
    conversation.orchestrator.recover();
  }

  /** A batch answers only at its end, but the rules must see each of its releases as it happens. */
  #followBatches(orchestrator) {
    const submit = orchestrator.submit.bind(orchestrator);
    orchestrator.submit = async (submission) => {
      const attempt = this.batches.flat().find((it) => it.submission === submission);
      if (!attempt) return submit(submission);
      const versionAsked = this.policies.length - 1;
      attempt.polledAt = this.now;
      attempt.firstVersion ??= versionAsked;
      const reply = await submit(submission);
      this.rules.onReply(attempt, reply, { versionAsked });
      return reply;
    };
  }

  fireAlarm(conversation) {
    if (conversation.alarmAt > this.now) return;
    conversation.alarmAt = Infinity;
    conversation.orchestrator.onAlarm();
  }

  async flushInbox(conversation) {
    await this.scheduler.pause(conversation);
    if (this.isInboxDown) return;
    const entries = conversation.store.toInbox.splice(0);
    for (const entry of entries) this.inbox.set(entry.authorizationId, { ...entry, conversation });
    await this.scheduler.pause(conversation);
    const ids = entries.map(({ authorizationId }) => authorizationId);
    this.transact(conversation, (tx) => announceListed(tx, ids));
  }

  #platformOf(conversation) {
    const { scheduler } = this;
    /** Other requests may run, or the object restart, on the way there and on the way back. */
    const remote = async (work) => {
      await scheduler.pause(conversation);
      const result = work();
      await scheduler.pause(conversation);
      return result;
    };
    return {
      store: conversation.store,
      now: () => this.now,
      sleep: (ms, interrupt) => scheduler.sleep(conversation, ms, interrupt),
      randomId: this.randomId,
      digest: async (...parts) => digestOf(...parts),
      commit: (work) => this.#commit(conversation, work),
      knownPauses: () => this.#cache.policy?.pauses ?? [],
      isConnected: () => conversation.tabs > 0,
      wakeBy: (at) => {
        conversation.alarmAt = Math.min(conversation.alarmAt, at);
      },
      flushInbox: () => this.flushInbox(conversation),
      cachedContext: (identity) => this.#cachedPolicy()?.contextOf(identity),
      loadContext: (identity, fresh) => remote(() => this.#loadPolicy(fresh).contextOf(identity)),
      evaluateAtTenant: (call) => remote(() => this.#evaluateAtTenant(call)),
      refund: (_tenantId, receipts) =>
        remote(() => {
          for (const { amount } of receipts) this.total -= amount;
        }),
    };
  }

  #commit(conversation, work) {
    const { store } = conversation;
    const { writes } = store;
    let result;
    try {
      result = work();
    } catch (error) {
      if (store.writes !== writes) violated(`a transaction wrote, and then threw ${error.stack}`);
      throw error;
    }
    if (store.writes !== writes) conversation.orchestrator.onChanged();
    this.rules.afterCommit(conversation);
    return result;
  }

  /** Publishes a version that differs from the last in what is given. */
  change(changes) {
    const { variant, managers, pauses } = { ...this.policy, ...changes };
    this.policies.push(publish(variant, this.policies.length, managers, pauses));
  }

  #cachedPolicy() {
    return this.now < this.#cache.until ? this.#cache.policy : undefined;
  }

  #loadPolicy(fresh) {
    if (fresh || !this.#cachedPolicy()) {
      if (this.isPolicyDown) throw new CountersignError("unavailable", "D1 is down");
      this.#cache = { policy: this.policy, until: this.now + POLICY_CACHE_MS };
    }
    return this.#cache.policy;
  }

  #evaluateAtTenant(call) {
    const totals = {
      read: () => ({ all: this.total }),
      add: (_totals, _call, charges) => {
        for (const { amount } of charges) this.total += amount;
        return charges;
      },
    };
    return evaluateAndCharge(this.#loadPolicy(call.fresh).policyContext, call, totals, this.now);
  }
}
