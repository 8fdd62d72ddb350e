import { callKey } from "../../src/core/approvals/call.ts";
import { DeferralRules } from "./deferral-rules.ts";
import { OfficeRules } from "./office-rules.ts";
import { CARD, DEFERRED_TIMEOUT_MS, FREE_TOTAL } from "./policies.ts";
import { violated } from "./violation.ts";

/**
 * The rules that never break, checked against what people and guards did and were told. It takes from
 * the gateway only which call an attempt or a request belongs to, never whether it was approved.
 */
export class Rules {
  /** By call: who has said yes, when, and to what amount and facts. */
  #approvals = new Map();
  /** By call: the amounts that it has been edited to. */
  #edits = new Map();
  #released = new Set();
  #refusedByPerson = new Set();
  #grants = [];
  /** By call: the answer to remember once it is released. */
  #toRemember = new Map();
  /** By call: its latest approval request, and the latest time at which that may expire. */
  #requests = new Map();
  /** The calls that may be deferred. */
  #deferrable = new Set();
  /** By call: the newest version of the policy at its last approval, and the facts approved. */
  #approvedUnder = new Map();
  /** By call: its frames so far. */
  #progress = new Map();
  #results = new Set();
  #endedRuns = new Set();
  #sums = { free: 0, all: 0 };

  constructor(world, seen) {
    this.world = world;
    this.see = (what) => seen.set(what, (seen.get(what) ?? 0) + 1);
    this.deferrals = new DeferralRules(world, this.see);
    this.office = new OfficeRules(world, this.see);
  }

  onAnswer({ conversation, open }, given, person) {
    const call = conversation.store.findCallByRequest(given.authorizationId).callId;
    const isWithdrawal = !given.allow && this.#deferrable.has(call);
    const isLate = this.world.now >= this.#requests.get(call).deadline;
    if (isLate && !isWithdrawal) violated("a late answer counted");
    if (this.#released.has(call) || this.#refusedByPerson.has(call))
      violated("a second answer won");
    const isRequester = person.principalId === "requester";
    if (person.roles.length === 0 && person.principalId !== "n1") violated("a stranger answered");
    const isEdit = given.input !== undefined && given.input.amount !== open?.input.amount;
    this.office.onAnswer(conversation, call, given, person, isEdit);
    if (!given.allow) {
      this.#refusedByPerson.add(call);
      return;
    }
    if (!open) violated("a request that had left the inbox was answered");
    if (given.input && !isRequester && !open.editableByApprovers) violated("an approver edited");
    const { amount } = given.input ?? open.input;
    const { now: at } = this.world;
    const approval = { who: person.principalId, at, amount, edition: open.facts?.edition };
    const earlier = isEdit ? [] : (this.#approvals.get(call) ?? []);
    this.#approvals.set(call, [...earlier, approval]);
    if (isEdit || !earlier.some(({ who }) => who === person.principalId)) {
      const version = this.world.policies.length - 1;
      this.#approvedUnder.set(call, { version, edition: approval.edition });
    }
    if (isEdit) this.#toRemember.delete(call);
    if (isEdit) this.#edits.set(call, [...(this.#edits.get(call) ?? []), amount]);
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

  #onRelease(attempt, { input: { amount }, policyVersion, obligations }, versionAsked) {
    const { conversation, submission } = attempt;
    const call = this.#callOf(attempt);
    const isClaim = this.#isClaim(attempt);
    const isRepeat = this.#released.has(call);
    if (isRepeat && submission.tool !== "lookup") violated("a call was released twice");
    this.#released.add(call);
    if (this.#refusedByPerson.has(call)) violated("a call that a person denied was released");
    if (this.#endedRuns.has(submission.runId)) violated("a call was released after its run's end");
    this.deferrals.onRelease(attempt, call, amount, isClaim);
    const isHeld = this.#requests.has(call) && !isRepeat;
    this.office.onRelease(submission, policyVersion, isHeld ? versionAsked : undefined);
    const last = this.#approvedUnder.get(call);
    // A claim with other facts rests on no approval, so it may have been decided before the last.
    const restsOnLast = !isClaim || last?.edition === submission.facts?.edition;
    if (
      (restsOnLast && policyVersion < last?.version) ||
      (isClaim && policyVersion < attempt.firstVersion)
    ) {
      violated("a held call was released under a cached policy");
    }
    if (submission.tool !== "lookup" && conversation.store.backlog > 0) {
      violated("a write was released that could not be audited");
    }
    if (submission.tool === "refund") this.#sums.all += amount;
    if (this.#toRemember.has(call)) this.#grants.push(this.#toRemember.get(call));
    if (submission.proxy) this.see("proxied");

    const { ceiling, managersAbove, mode, isOffice } = this.world.policies[policyVersion];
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
    const versions = this.world.policies.slice(this.#deferrable.has(call) ? policyVersion : 0);
    const standing = approvals
      .filter(
        (it) => it.amount === amount && (!isClaim || it.edition === submission.facts?.edition),
      )
      .filter(({ who }) => versions.some(({ approvers }) => approvers.includes(who)));
    if (this.#deferrable.has(call) && attempt.polledAt < standing.at(-1)?.at) {
      violated("a call was released to a request from before its approval");
    }
    const who = new Set(standing.map(({ who }) => who));
    const isRemembered = this.#grants.some(
      (it) => it.conversation === conversation && it.amount >= amount && this.world.now < it.until,
    );
    const wasAsked = this.#requests.has(call);
    if (!wasAsked && amount > 10 && this.deferrals.isRepeat(conversation, call, amount)) {
      violated("a remembered answer freed a repeat");
    }
    this.office.onEnforcedRelease(call, who.has("requester"));
    const needsNoRequester = isOffice && amount > managersAbove;
    const isFree = !who.delete("requester") && !isRemembered && !needsNoRequester;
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

  onReply(attempt, reply, { isLost, isAfterFinal, versionAsked }) {
    const { conversation, submission } = attempt;
    const content = `${submission.tool} ${submission.input.amount}`;
    if (!this.#contentsOf(conversation, reply.callId, content).has(content)) {
      violated("an attempt joined a call with another input");
    }
    if (reply.status === "parked") {
      if (isAfterFinal) violated("an attempt was parked after its final reply");
      this.#requireListed(conversation, reply.authorizationId);
      return;
    }
    if (attempt.reply && JSON.stringify(attempt.reply) !== JSON.stringify(reply)) {
      violated("an attempt got two different final replies");
    }
    if (!attempt.reply && reply.code) this.see(reply.code);
    if (!attempt.reply && reply.status === "allowed") this.#onRelease(attempt, reply, versionAsked);
    if (!attempt.reply && reply.status === "deferred") this.deferrals.onDeferredReply(attempt);
    attempt.reply = reply;
    attempt.hasRun ||= reply.status === "allowed" && !isLost;
    if (submission.tool !== "refund" || reply.status === "deferred") return;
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

  onBatch(batch, parked) {
    const released = batch.filter(({ reply }) => reply?.status === "allowed");
    if (parked && released.length > 0) violated("a released call waited for another of its reply");
    if (released.length > 1) this.see("together");
  }

  afterCommit(conversation) {
    const { store } = conversation;
    const { now, total } = this.world;
    for (const { callId, runId, authorizationId, deferral, state } of store.openCalls()) {
      if (deferral) this.#deferrable.add(callId);
      const known = this.#requests.get(callId);
      // Only a call that may be deferred can get a new timeout when it is asked again.
      if (!known || (deferral && known.authorizationId !== authorizationId)) {
        const timeoutMs = known
          ? DEFERRED_TIMEOUT_MS
          : store.findRun(runId).settings.authorizeTimeoutMs;
        this.#requests.set(callId, { authorizationId, deadline: now + timeoutMs });
      }
      if (state.is === "pending" && conversation.alarmAt > this.#requests.get(callId).deadline) {
        violated("no alarm was set for a deadline");
      }
    }
    if (total < this.#sums.all) violated("a total was too low");
    const { entries = 0, events = 0 } = conversation.checked ?? {};
    conversation.checked = { entries: store.entries.length, events: store.events.length };
    for (const entry of store.entries.slice(entries)) this.#onEntry(conversation, entry);
    for (const notice of store.notices.splice(0)) {
      this.deferrals.onNotice(notice);
      this.office.onNotice(notice);
    }
    for (const event of store.events.slice(events)) {
      this.deferrals.onAuditEvent(event);
      this.office.onAuditEvent(event, this.deferrals.deferred);
    }
    this.deferrals.afterCommit(conversation);
  }

  /** Once every deadline has passed. */
  atTheEnd({ id, store }) {
    this.deferrals.atTheEnd({ store });
    if (store.openCalls().length + store.openRuns().length > 0) violated("something never ended");
    const count = (kind) => store.events.filter((event) => event.kind === kind).length;
    let writes = 0;
    for (const [key, records] of Map.groupBy(store.calls.values(), ({ callId }) => callId)) {
      const [call] = records;
      const { signals = [], asked } = this.#progress.get(key) ?? {};
      const isReleased = this.#released.has(key);
      const releases = records.filter(({ state }) => state.is === "released").length;
      if (releases !== Number(isReleased)) violated("a call's outcome changed");
      const isSteered =
        call.state.denial?.code === "denied_by_person" && !this.#refusedByPerson.has(key);
      if (isSteered && this.deferrals.deferred.has(key))
        violated("a message denied a deferred call");
      if (signals.length !== Number(this.#requests.has(key)) || (signals.length > 0 && !asked)) {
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

  #onEntry(conversation, entry) {
    const { body, callSeq, callId, runId, sent } = entry;
    this.deferrals.onEntry(conversation, entry);
    if (body.output?.card === CARD) violated("a redacted field was stored");
    if (!sent) return;
    const isAboutRequest = ["tool_authorization", "approval", "signal"].includes(body.type);
    const outlivesRun = isAboutRequest && this.deferrals.deferred.has(callId);
    if (this.#endedRuns.has(runId) && !outlivesRun) violated("a frame came after its run's last");
    if (body.type === "done" || body.type === "error") this.#endedRuns.add(runId);
    if (callSeq === undefined) return;
    const key = `${conversation.id} ${callSeq}`;
    const progress = this.#progress.get(callId) ?? { signals: [] };
    this.#progress.set(callId, progress);
    if (this.#results.has(key) && !outlivesRun)
      violated("a call's frames were out of order, or doubled");
    if (body.type === "tool_result") this.#results.add(key);
    if (body.type === "signal") progress.signals.push(body.allowed);
    if (body.type === "joined") this.#requireListed(conversation, body.authorizationId);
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
    return call && conversation.store.findCall(call).callId;
  }

  /** The tool and the amounts by which a call may be known: as first submitted, and as edited. */
  #contentsOf({ store }, call, fallback) {
    const first = store.calls.values().find(({ callId }) => callId === call);
    const edits = (this.#edits.get(call) ?? []).map((amount) => `refund ${amount}`);
    // A call's key starts with the digest of what was first submitted, which here is plain text.
    return new Set([first?.key.split(" ", 2).join(" ") ?? fallback, ...edits]);
  }

  #isClaim({ conversation: { store }, submission: { runId, attempt } }) {
    const own = store.findCall(store.findAttempt(runId, attempt).call);
    return (
      own.authorizationId !== undefined && store.findCallByRequest(own.authorizationId) !== own
    );
  }
}
