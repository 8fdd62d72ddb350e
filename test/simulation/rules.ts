import { callKey } from "../../src/core/approvals/call.ts";
import { idOf } from "./memory-store.ts";
import { CARD, FREE_TOTAL, TIMEOUT_MS } from "./policies.ts";

export class Violation extends Error {}

export function violated(rule) {
  throw new Violation(rule);
}

/**
 * The rules that never break, checked against what people and guards did and were told. It takes from
 * the gateway only which call an attempt or a request belongs to, never whether it was approved.
 */
export class Rules {
  /** By call: who has said yes, and to what amount. */
  #approvals = new Map();
  #released = new Set();
  #refusedByPerson = new Set();
  #grants = [];
  /** By call: the answer to remember once it is released. */
  #toRemember = new Map();
  /** By call: when it was first seen pending. */
  #askedAt = new Map();
  /** By call: the newest version of the policy at its last approval. */
  #approvedUnder = new Map();
  #progress = new Map();
  #endedRuns = new Set();
  #sums = { free: 0, all: 0 };

  constructor(world, seen) {
    this.world = world;
    this.see = (what) => seen.set(what, (seen.get(what) ?? 0) + 1);
  }

  onAnswer({ conversation, open }, given, person) {
    const call = idOf(conversation.store.findCallByRequest(given.authorizationId));
    if (this.world.now >= this.#askedAt.get(call) + TIMEOUT_MS) violated("a late answer counted");
    if (this.#released.has(call) || this.#refusedByPerson.has(call))
      violated("a second answer won");
    const isRequester = person.principalId === "requester";
    if (!isRequester && !person.roles.includes("manager")) violated("a stranger answered");
    if (!given.allow) {
      this.#refusedByPerson.add(call);
      return;
    }
    if (!open) violated("a request that had left the inbox was answered");
    if (given.input && !isRequester) violated("an approver edited");
    const { amount } = given.input ?? open.input;
    const isEdit = amount !== open.input.amount;
    const earlier = isEdit ? [] : (this.#approvals.get(call) ?? []);
    this.#approvals.set(call, [...earlier, { who: person.principalId, amount }]);
    if (isEdit || !earlier.some(({ who }) => who === person.principalId)) {
      this.#approvedUnder.set(call, this.world.policies.length - 1);
    }
    if (isEdit) this.#toRemember.delete(call);
    const until = this.world.now + 60_000;
    if (given.remember) this.#toRemember.set(call, { conversation, amount, until });
  }

  onRevoke(conversation, { approved, expiresAt }) {
    const grant = this.#grants.find(
      (it) =>
        it.conversation === conversation &&
        it.amount === approved.amount &&
        it.until === Date.parse(expiresAt),
    );
    if (grant) grant.until = 0;
  }

  #onRelease(attempt, { input: { amount }, policyVersion, obligations }) {
    const { conversation, submission } = attempt;
    const call = this.#callOf(attempt);
    const isRepeat = this.#released.has(call);
    if (isRepeat && submission.tool !== "lookup") violated("a call was released twice");
    this.#released.add(call);
    if (this.#refusedByPerson.has(call)) violated("a call that a person denied was released");
    if (this.#endedRuns.has(submission.runId)) violated("a call was released after its run's end");
    if (policyVersion < this.#approvedUnder.get(call)) {
      violated("a held call was released under a cached policy");
    }
    if (submission.tool !== "lookup" && conversation.store.backlog > 0) {
      violated("a write was released that could not be audited");
    }
    if (submission.tool === "refund") this.#sums.all += amount;
    if (this.#toRemember.has(call)) this.#grants.push(this.#toRemember.get(call));
    if (submission.proxy) this.see("proxied");

    const { ceiling, managersAbove, mode } = this.world.policies[policyVersion];
    if (mode === "observe") return this.see("observed");
    if (submission.tool === "hidden") violated("a hidden tool ran");
    if (submission.tool === "lookup") {
      const isRedacted = obligations.length > 0 && submission.honours.includes("redact");
      if (!isRedacted) violated("a read was released to a guard that would not redact it");
      attempt.mustRedact = !isRepeat;
      return;
    }

    if (amount > ceiling) violated("a call ran that the policy denies");
    const approvals = this.#approvals.get(call) ?? [];
    const who = new Set(approvals.filter((it) => it.amount === amount).map(({ who }) => who));
    const isRemembered = this.#grants.some(
      (it) => it.conversation === conversation && it.amount >= amount && this.world.now < it.until,
    );
    const isFree = !who.delete("requester") && !isRemembered;
    if (isFree && amount > 10) violated("an input ran that the requester had not approved");
    if (amount > managersAbove && who.size < 2)
      violated("an input ran that two others had not approved");

    this.#sums.free += isFree ? amount : 0;
    if (this.#sums.free > FREE_TOTAL) violated("free calls went past the total");
    const isEdited = amount !== submission.input.amount;
    this.see(
      isEdited
        ? "edited"
        : who.size >= 2
          ? "quorum"
          : isFree
            ? "free"
            : approvals[0]
              ? "approved"
              : "remembered",
    );
  }

  onReply(attempt, reply, { isLost, isAfterFinal }) {
    const { conversation, submission } = attempt;
    if (reply.status === "parked") {
      if (isAfterFinal) violated("an attempt was parked after its final reply");
      this.#requireListed(conversation, reply.authorizationId);
      return;
    }
    if (attempt.reply && JSON.stringify(attempt.reply) !== JSON.stringify(reply)) {
      violated("an attempt got two different final replies");
    }
    if (!attempt.reply && reply.code) this.see(reply.code);
    if (!attempt.reply && reply.status === "allowed") this.#onRelease(attempt, reply);
    attempt.reply = reply;
    attempt.hasRun ||= reply.status === "allowed" && !isLost;
    if (submission.tool !== "refund") return;
    // An attempt that was cancelled before it was submitted has no call, and nothing to audit.
    if (!this.#callOf(attempt)) return;
    const kind = reply.status === "allowed" ? "allowed_write" : "denied";
    const isAudited = conversation.store.events.some(
      (it) =>
        it.kind === kind &&
        it.callId === reply.callId &&
        (kind !== "denied" || it.code === reply.code),
    );
    if (!isAudited) violated("a guard was told something that the audit log was not");
  }

  afterCommit(conversation) {
    const { store } = conversation;
    const { now, total } = this.world;
    for (const call of store.openCalls()) {
      if (!this.#askedAt.has(idOf(call))) this.#askedAt.set(idOf(call), now);
      const deadline = this.#askedAt.get(idOf(call)) + TIMEOUT_MS;
      if (call.state.is === "pending" && conversation.alarmAt > deadline) {
        violated("no alarm was set for a deadline");
      }
    }
    if (total < this.#sums.all) violated("a total was too low");
    for (const entry of store.entries.slice(conversation.checkedSeq ?? 0))
      this.#onEntry(conversation, entry);
    conversation.checkedSeq = store.entries.length;
  }

  /** Once every deadline has passed. */
  atTheEnd({ id, store }) {
    if (store.openCalls().length + store.openRuns().length > 0) violated("something never ended");
    const count = (kind) => store.events.filter((event) => event.kind === kind).length;
    let writes = 0;
    for (const [key, call] of store.calls) {
      const { signals = [], asked } = this.#progress.get(`${id} ${call.callSeq}`) ?? {};
      const isReleased = this.#released.has(key);
      if (isReleased !== (call.state.is === "released")) violated("a call's outcome changed");
      if (signals.length !== Number(this.#askedAt.has(key)) || (signals.length > 0 && !asked)) {
        violated("a held call did not get its request and one signal");
      }
      if (signals.length > 0 && signals[0] !== isReleased)
        violated("clients were told another outcome");
      writes += Number(isReleased && call.tool !== "lookup");
    }
    if (count("allowed_write") !== writes) violated("a write was not audited exactly once");
    const last = new Map(store.toInbox.map((entry) => [entry.authorizationId, entry]));
    for (const entry of this.world.inbox.values()) {
      const isOurs = entry.conversationId === id;
      if (isOurs && (last.get(entry.authorizationId) ?? entry).open)
        violated("the inbox kept a settled call");
    }
  }

  #onEntry(conversation, { body, callSeq, runId, sent }) {
    if (body.output?.card === CARD) violated("a redacted field was stored");
    if (!sent) return;
    if (this.#endedRuns.has(runId)) violated("a frame came after its run's last");
    if (body.type === "done" || body.type === "error") this.#endedRuns.add(runId);
    if (callSeq === undefined) return;
    const key = `${conversation.id} ${callSeq}`;
    const progress = this.#progress.get(key) ?? { signals: [] };
    this.#progress.set(key, progress);
    if (progress.hasResult) violated("a call's frames were out of order, or doubled");
    if (body.type === "tool_result") progress.hasResult = true;
    if (body.type === "signal") progress.signals.push(body.allowed);
    if (body.type !== "tool_authorization") return;
    if (body.replaces !== progress.asked) violated("an approval was requested twice");
    if (body.replaces) this.see("replaced");
    progress.asked = body.authorizationId;
    this.#requireListed(conversation, body.authorizationId);
  }

  #requireListed({ store }, authorizationId) {
    const isOpen = store.findCallByRequest(authorizationId).state.is === "pending";
    if (isOpen && !this.world.inbox.has(authorizationId))
      violated("an id was told before the inbox had it");
  }

  #callOf({ conversation, submission: { runId, attempt, toolCallId, inputDigest } }) {
    const { call } = conversation.store.findAttempt(runId, attempt);
    if (call && call.key !== callKey(toolCallId, inputDigest))
      violated("an attempt joined another call");
    return call && idOf(call);
  }
}
