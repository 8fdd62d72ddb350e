import { CLAIM_TIMEOUT_MS } from "./policies.ts";
import { violated } from "./violation.ts";

const RESULT_AFTER_RUN_MS = 60_000;

/** The rules of deferring, claiming, repeats and unknown outcomes. Calls are known by `callId`. */
export class DeferralRules {
  /** The calls whose first caller has gone on without the answer. */
  deferred = new Set();
  /** By call: when the webhook was last told that it can be claimed. */
  #grantedAt = new Map();
  #grantedRequests = new Set();
  /** Each release of a refund: `{conversation, call, amount, runId, claimedAt?}`. */
  #refunds = [];
  #unknown = new Set();
  #runEndedAt = new Map();

  constructor(world, see) {
    this.world = world;
    this.see = see;
  }

  onEntry({ store }, { body, callSeq, callId, runId }) {
    if (body.type === "done" || body.type === "error") this.#runEndedAt.set(runId, this.world.now);
    if (body.type === "joined") this.see("joined");
    if (body.type === "tool_authorization" && body.repeats)
      this.see(`repeats ${body.repeats.outcome}`);
    if (body.type === "tool_authorization") this.#grantedAt.delete(callId);
    if (body.type !== "deferred") return;
    if (store.findRun(runId).kind === "child") violated("a child run's call was deferred");
    if (store.findCallByRequest(body.authorizationId).callSeq === callSeq)
      this.deferred.add(callId);
  }

  onNotice({ type, data: { authorizationId, callId } }) {
    if (type !== "approval.granted") return;
    if (this.#grantedRequests.has(authorizationId)) violated("an approval was granted twice");
    if (!this.deferred.has(callId)) violated("a call was granted before it was deferred");
    this.#grantedRequests.add(authorizationId);
    this.#grantedAt.set(callId, this.world.now);
  }

  onAuditEvent({ kind, code, callId, runId }) {
    const isCallersDoing = code === "run_ended" || code === "connection_closed";
    if (kind === "denied" && isCallersDoing && this.deferred.has(callId)) {
      violated("a deferred call ended with its caller");
    }
    if (kind === "denied" && code === "unclaimed") {
      const isDue = this.world.now >= this.#grantedAt.get(callId) + CLAIM_TIMEOUT_MS;
      if (!isDue) violated("a call was denied as unclaimed too soon");
    }
    if (kind === "executed" && this.#unknown.delete(callId)) this.see("settled");
    if (kind === "executed" && code === "not_run") {
      this.#refunds = this.#refunds.filter(({ call }) => call !== callId);
    }
    if (kind !== "outcome_unknown") return;
    const isDue = this.world.now >= this.#runEndedAt.get(runId) + RESULT_AFTER_RUN_MS;
    if (!isDue) violated("an outcome was called unknown too soon");
    this.#unknown.add(callId);
    this.see("unknown");
  }

  afterCommit({ store, alarmAt }) {
    for (const { callId, deferred, state } of store.openCalls()) {
      if (!deferred || state.is !== "approved") continue;
      if (!this.#grantedAt.has(callId)) violated("nobody was told that a call can be claimed");
      if (alarmAt > this.#grantedAt.get(callId) + CLAIM_TIMEOUT_MS) {
        violated("no alarm was set for a claim's deadline");
      }
    }
  }

  onDeferredReply({ submission }) {
    if (!submission.canDefer) violated("a guard that cannot defer was told to");
    this.see("deferred");
  }

  /** `isClaim`: the attempt is not of the submission that made the approval request. */
  onRelease({ conversation, submission }, call, amount, isClaim) {
    const { now } = this.world;
    if (isClaim && !submission.canDefer) violated("a guard that cannot defer claimed a call");
    if (!isClaim && this.deferred.has(call))
      violated("a deferred call was released without a claim");
    if (now >= this.#grantedAt.get(call) + CLAIM_TIMEOUT_MS)
      violated("a call was claimed too late");
    if (isClaim)
      this.see(conversation.store.findRun(submission.runId).resumes ? "resumed" : "claimed");
    if (submission.tool !== "refund") return;
    this.#refunds.push({ conversation, call, amount, claimedAt: isClaim ? now : undefined });
  }

  /** Whether a person must be asked about this refund, whatever answer is remembered. */
  isRepeat(conversation, call, amount) {
    return this.#refunds.some(
      (it) =>
        it.conversation === conversation &&
        it.call !== call &&
        it.amount === amount &&
        (this.#unknown.has(it.call) || this.world.now < it.claimedAt + CLAIM_TIMEOUT_MS),
    );
  }

  atTheEnd({ store }) {
    const listed = new Map(store.toUnknownList.map(({ callId, unknown }) => [callId, unknown]));
    for (const { callId } of store.events.filter(({ kind }) => kind === "allowed_write")) {
      const count = (kind) =>
        store.events.filter((it) => it.callId === callId && it.kind === kind).length;
      const [executed, unknown] = [count("executed"), count("outcome_unknown")];
      if (executed > 1 || unknown > 1 || executed + unknown === 0) {
        violated("a write did not end in one result, or one unknown outcome");
      }
      if (Boolean(listed.get(callId)) !== (executed === 0))
        violated("the list of unknown calls is wrong");
    }
  }
}
