import { ESCALATE_AFTER_MS } from "./policies.ts";
import { violated } from "./violation.ts";

/** The rules of channels, escalation, approvers' edits and pauses. Calls are known by `callId`. */
export class OfficeRules {
  /** By request: when it was made. */
  #askedAt = new Map();
  #noticeIds = new Set();
  /** The calls whose present input an approver wrote. */
  #editedByApprover = new Set();

  constructor(world, see) {
    this.world = world;
    this.see = see;
  }

  onAnswer({ store }, call, { authorizationId, allow }, { principalId, via }, isEdit) {
    if (principalId === "d1") {
      const isEscalated = this.world.now >= this.#askedAt.get(authorizationId) + ESCALATE_AFTER_MS;
      if (!isEscalated) violated("a director answered before the escalation");
      this.see("escalated");
    }
    if (isEdit && principalId === "requester") this.#editedByApprover.delete(call);
    else if (isEdit) this.#editedByApprover.add(call);
    const isAudited = (it) => it.callId === call && it.approverId === principalId && it.via === via;
    if ((isEdit || !allow) && !store.events.some(isAudited)) {
      violated("an answer was audited without its channel");
    }
  }

  onAuditEvent({ kind, code, callId, authorizationId }, deferred) {
    if (kind === "obligation" && !this.#askedAt.has(authorizationId)) {
      this.#askedAt.set(authorizationId, this.world.now);
    }
    if (code === "paused" && deferred.has(callId)) violated("a pause cost a deferred call");
  }

  onNotice({ type, sequence, data }) {
    const id = `${type} ${data.authorizationId} ${sequence}`;
    if (this.#noticeIds.has(id)) violated("two notices had one id");
    this.#noticeIds.add(id);
    if (type === "approval.reminder") this.see("reminded");
  }

  /** `askedUnder`: for a call that was held, the newest version when its release was asked for. */
  onRelease({ tool }, policyVersion, askedUnder = 0) {
    const { pauses } = this.world.policies[Math.max(policyVersion, askedUnder)];
    if (pauses.some((pause) => (pause.tool ?? tool) === tool))
      violated("a paused call was released");
  }

  onEnforcedRelease(call, hasRequester) {
    if (!this.#editedByApprover.has(call)) return;
    if (!hasRequester) violated("an approver's edit ran without the requester");
    this.see("edited by an approver");
  }

  /** A conversation that has read a pause has ended the runs that it covers. */
  beforeWork({ store }, pauses) {
    const since = Math.max(...pauses.map((it) => (it.tool ? 0 : Date.parse(it.since))));
    if (store.openRuns().some(({ openedAt }) => openedAt < since))
      violated("a run outlived a pause");
  }
}
