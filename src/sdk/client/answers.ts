import { CountersignError, unavailable } from "../../core/protocol/errors.ts";
import type { AcceptedFrame, RunFrame } from "../../core/protocol/frames.ts";
import { findDecision } from "./snapshot.ts";
import type { ConversationSocket } from "./socket.ts";
import { toDecision } from "./turns.ts";
import type {
  Answer,
  ConversationSnapshot,
  OutgoingAnswer,
  PendingQuestion,
  Verdict,
} from "./types.ts";

interface OpenAnswer extends PromiseWithResolvers<Verdict> {
  answer: Answer;
  /** The run whose end settles its request. A deferred request has none. */
  runId: string | undefined;
  state: OutgoingAnswer["state"];
  wasRetried?: true;
  /** Its promise is rejected, so it is not sent again. It is kept to show what is known. */
  isAbandoned?: true;
}

/** Answers that were given and whose outcome is not known yet, by `authorizationId`. */
export class Answers {
  readonly #open = new Map<string, OpenAnswer>();
  readonly #socket: ConversationSocket;
  readonly #onChange: (answers: OutgoingAnswer[]) => void;

  constructor(socket: ConversationSocket, onChange: (answers: OutgoingAnswer[]) => void) {
    this.#socket = socket;
    this.#onChange = onChange;
  }

  give(id: string, answer: Answer, pending: readonly PendingQuestion[]): Promise<Verdict> {
    if (this.#open.has(id)) {
      return Promise.reject(new CountersignError("conflict", "this call was already answered"));
    }
    const request = pending.find(({ authorizationId }) => authorizationId === id);
    const runId = request?.deferred ? undefined : request?.runId;
    const resolvers = Promise.withResolvers<Verdict>();
    this.#open.set(id, { ...resolvers, answer, runId, state: "queued" });
    this.#send(id);
    this.#publish();
    return resolvers.promise;
  }

  /** The connection failed, so replies to the answers that were sent are lost. */
  markUnconfirmed(): void {
    for (const [id, { state }] of this.#open) if (state === "sent") this.#set(id, "unconfirmed");
  }

  /** An answer whose request is still pending after a reconnect may never have arrived. */
  resend(pending: readonly PendingQuestion[]): void {
    for (const [id, open] of this.#open) {
      const { state, isAbandoned } = open;
      const isPending = isWithdrawal(open) || pending.some((it) => it.authorizationId === id);
      if (state !== "queued" && !isPending) this.#set(id, "accepted");
      else if (isAbandoned) this.#take(id);
      else this.#send(id);
    }
  }

  accept({ id, waiting }: AcceptedFrame): void {
    const open = this.#open.get(id);
    if (waiting) this.#keepWaiting(id);
    // Its `signal` would have come first, so the agent's `emit` leaves that out.
    else if (open && isWithdrawal(open)) this.#take(id)?.resolve({ allowed: false });
    else this.#set(id, "accepted");
  }

  settle(frame: RunFrame, { turns }: ConversationSnapshot): void {
    if (frame.type === "signal" && frame.signal === "authorize") {
      this.#take(frame.authorizationId)?.resolve(toDecision(frame));
    }
    if (frame.type === "tool_authorization" && frame.replaces) this.#keepWaiting(frame.replaces);
    if (frame.type === "deferred" || frame.type === "approval") {
      const open = this.#open.get(frame.authorizationId);
      if (open && frame.type === "deferred") open.runId = undefined;
      if (open?.answer.allow && "claimBy" in frame) this.#keepWaiting(frame.authorizationId);
    }
    // An agent's `emit` may leave out `signal`.
    for (const [id, { runId }] of this.#open) {
      if (runId !== frame.runId) continue;
      const verdict = frame.type === "tool_result" && findDecision(turns, id);
      if (verdict) this.#take(id)?.resolve(verdict);
      if (frame.type === "done" || frame.type === "error") {
        const error = new CountersignError("conflict", "the run ended with no word of this call");
        this.#reject(id, error);
      }
    }
  }

  async refuse(id: string, error: CountersignError): Promise<void> {
    const open = this.#open.get(id);
    if (open && error.code === "unauthorized" && !open.wasRetried) {
      // The token ran out before its timer fired, as it does on a device that slept.
      open.wasRetried = true;
      await this.#socket.renew();
      this.#send(id);
    } else if (open?.state !== "unconfirmed") {
      this.#take(id)?.reject(error);
    } else if (error.code === "conflict") {
      // The first copy may be what settled the call. Its outcome follows.
      this.#set(id, "accepted");
    } else {
      this.#reject(id, error);
    }
  }

  /** No reply will come, unless the client reconnects. */
  abandon(error: CountersignError): void {
    this.markUnconfirmed();
    for (const [id, open] of this.#open) {
      open.reject(toRejection(open, error));
      open.isAbandoned = true;
      if (open.state === "queued") this.#take(id);
    }
  }

  /** The approval requests are gone, and so are their outcomes. */
  clear(error: CountersignError): void {
    for (const id of this.#open.keys()) this.#reject(id, error);
  }

  /** The answer counts, but has not settled the call. */
  #keepWaiting(id: string): void {
    this.#take(id)?.resolve({ allowed: false, waiting: true });
  }

  #reject(id: string, error: CountersignError): void {
    const open = this.#take(id);
    open?.reject(toRejection(open, error));
  }

  #send(authorizationId: string): void {
    const open = this.#open.get(authorizationId);
    if (!open) return;
    const frame = { ...open.answer, type: "answer", authorizationId, id: authorizationId } as const;
    if (this.#socket.send(frame) && open.state === "queued") this.#set(authorizationId, "sent");
  }

  #set(id: string, state: OutgoingAnswer["state"]): void {
    const open = this.#open.get(id);
    if (!open) return;
    open.state = state;
    this.#publish();
  }

  #take(id: string): OpenAnswer | undefined {
    const open = this.#open.get(id);
    if (this.#open.delete(id)) this.#publish();
    return open;
  }

  #publish(): void {
    this.#onChange(
      [...this.#open].map(([id, { answer, state }]) => ({
        authorizationId: id,
        allow: answer.allow,
        state,
      })),
    );
  }
}

/** A deferred call can be denied when it is approved, and so no longer pending. */
function isWithdrawal({ answer, runId }: OpenAnswer): boolean {
  return !answer.allow && runId === undefined;
}

/** An answer that the gateway may have is never reported as refused. */
function toRejection({ state }: OpenAnswer, cause: CountersignError): CountersignError {
  if (state === "queued" || state === "sent") return cause;
  return unavailable(`${cause.message}; the answer may have been taken`, { cause });
}
