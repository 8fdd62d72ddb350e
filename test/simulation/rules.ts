import { callKey } from "../../src/core/approvals/call.ts";
import { idOf } from "./memory-ledger.ts";
import { FREE_TOTAL, TIMEOUT_MS } from "./policies.ts";

export class Violation extends Error {}

export function violated(rule) {
  throw new Violation(rule);
}

/**
 * The rules that never break, checked against what people and guards did and were told. It takes from
 * the gate only which call an attempt or a question belongs to, never whether it was approved.
 */
export class Rules {
  /** By call: who has said yes, and to what amount. */
  #approvals = new Map();
  #released = new Set();
  #refusedByPerson = new Set();
  #grants = [];
  /** By call: the answer to remember once it is released. */
  #toRemember = new Map();
  /** By call: when it was first seen parked. */
  #parkedAt = new Map();
  #progress = new Map();
  #endedRuns = new Set();
  #sums = { free: 0, all: 0 };

  constructor(world, seen) {
    this.world = world;
    this.see = (what) => seen.set(what, (seen.get(what) ?? 0) + 1);
  }

  onAnswer({ conversation, open }, given, person) {
    const call = idOf(conversation.ledger.findCallByRequest(given.authorizationId));
    if (this.world.now >= this.#parkedAt.get(call) + TIMEOUT_MS) violated("a late answer counted");
    if (this.#released.has(call) || this.#refusedByPerson.has(call))
      violated("a second answer won");
    const isRequester = person.principalId === "requester";
    if (!isRequester && !person.roles.includes("manager")) violated("a stranger answered");
    if (!given.allow) {
      this.#refusedByPerson.add(call);
      return;
    }
    if (!open) violated("a question that had left the inbox was answered");
    if (given.edit && !isRequester) violated("an approver edited");
    const { amount } = (given.edit ?? open).input;
    const isEdit = amount !== open.input.amount;
    const earlier = isEdit ? [] : (this.#approvals.get(call) ?? []);
    this.#approvals.set(call, [...earlier, { who: person.principalId, amount }]);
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

  onRelease(attempt, { input: { amount }, policyVersion }, judged) {
    const { conversation, submission } = attempt;
    const call = this.#callOf(attempt);
    if (this.#released.has(call) && submission.tool !== "lookup")
      violated("a call was released twice");
    this.#released.add(call);
    attempt.holdsRelease = true;
    if (this.#refusedByPerson.has(call)) violated("a call that a person denied was released");
    if (this.#endedRuns.has(submission.runId)) violated("a call was released after its run's end");
    if (submission.tool === "hidden") violated("a hidden tool ran");
    if (submission.tool === "lookup") return;

    const { ceiling, managersAbove } = this.world.policies[policyVersion];
    if (amount > ceiling) violated("a call ran that the policy denies");
    if (this.#parkedAt.has(call) && policyVersion !== judged.headVersion) {
      violated("a parked call was released under a cached policy");
    }
    const approvals = this.#approvals.get(call) ?? [];
    const who = new Set(approvals.filter((it) => it.amount === amount).map(({ who }) => who));
    const isRemembered = this.#grants.some(
      (it) => it.conversation === conversation && it.amount >= amount && this.world.now < it.until,
    );
    const isFree = !who.delete("requester") && !isRemembered;
    if (isFree && amount > 10) violated("an input ran that the requester had not approved");
    if (amount > managersAbove && who.size < 2)
      violated("an input ran that two others had not approved");

    if (this.#toRemember.has(call)) this.#grants.push(this.#toRemember.get(call));
    this.#sums.all += amount;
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

  onReply(attempt, reply, isLost) {
    const { conversation, submission } = attempt;
    if (reply.status === "parked") {
      if (attempt.reply) violated("an attempt was parked after its final reply");
      this.#requireListed(conversation, reply.authorizationId);
      return;
    }
    if (attempt.reply && JSON.stringify(attempt.reply) !== JSON.stringify(reply)) {
      violated("an attempt got two different final replies");
    }
    if (!attempt.reply && reply.code) this.see(reply.code);
    attempt.reply = reply;
    attempt.hasRun ||= reply.status === "allowed" && !isLost;
    if (submission.tool !== "refund") return;
    if (reply.status === "allowed" && !attempt.holdsRelease)
      violated("a second attempt was allowed");
    // An attempt that was cancelled before it was submitted has no call, and nothing to audit.
    if (!this.#callOf(attempt)) return;
    const kind = reply.status === "allowed" ? "allowed_write" : "denied";
    const isAudited = conversation.ledger.events.some(
      (it) =>
        it.kind === kind &&
        it.runId === submission.runId &&
        it.toolCallId === submission.toolCallId &&
        (kind !== "denied" || it.code === reply.code),
    );
    if (!isAudited) violated("a guard was told something that the audit log was not");
  }

  afterStep(conversation) {
    const { ledger } = conversation;
    const { now, total } = this.world;
    for (const call of ledger.openCalls()) {
      if (!this.#parkedAt.has(idOf(call))) this.#parkedAt.set(idOf(call), now);
    }
    if (total < this.#sums.all) violated("a total was too low");
    for (const entry of ledger.entries.slice(conversation.checkedSeq ?? 0))
      this.#onEntry(conversation, entry);
    conversation.checkedSeq = ledger.entries.length;
  }

  /** Once every deadline has passed. */
  atTheEnd({ id, ledger }) {
    if (ledger.openCalls().length + ledger.openRuns().length > 0) violated("something never ended");
    const count = (kind) => ledger.events.filter((event) => event.kind === kind).length;
    let writes = 0;
    for (const [key, call] of ledger.calls) {
      const { signals = [], asked } = this.#progress.get(`${id} ${call.callSeq}`) ?? {};
      const isReleased = this.#released.has(key);
      if (isReleased !== (call.state.is === "released")) violated("a call's outcome changed");
      if (signals.length !== Number(this.#parkedAt.has(key)) || (signals.length > 0 && !asked)) {
        violated("a parked call did not get its question and one signal");
      }
      if (signals.length > 0 && signals[0] !== isReleased)
        violated("clients were told another outcome");
      writes += Number(isReleased && call.tool === "refund");
    }
    if (count("allowed_write") !== writes) violated("a write was not audited exactly once");
    const last = new Map(ledger.toInbox.map((entry) => [entry.authorizationId, entry]));
    for (const entry of this.world.inbox.values()) {
      const isOurs = entry.conversationId === id;
      if (isOurs && (last.get(entry.authorizationId) ?? entry).open)
        violated("the inbox kept a settled call");
    }
  }

  #onEntry(conversation, { body, callSeq, runId, sent }) {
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
    if (body.replaces !== progress.asked) violated("a question was asked twice");
    if (body.replaces) this.see("replaced");
    progress.asked = body.authorizationId;
    this.#requireListed(conversation, body.authorizationId);
  }

  #requireListed({ ledger }, authorizationId) {
    const isOpen = ledger.findCallByRequest(authorizationId).state.is === "parked";
    if (isOpen && !this.world.inbox.has(authorizationId))
      violated("an id was told before the inbox had it");
  }

  #callOf({ conversation, submission: { runId, attempt, toolCallId, inputDigest } }) {
    const { call } = conversation.ledger.findAttempt(runId, attempt);
    if (call && call.key !== callKey(toolCallId, inputDigest))
      violated("an attempt joined another call");
    return call && idOf(call);
  }
}
