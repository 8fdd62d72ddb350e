import { DurableObject } from "cloudflare:workers";
import { type CallDecision, settledNote } from "../../core/approvals/decision.ts";
import { AUDIT_BACKLOG } from "../../core/approvals/denials.ts";
import {
  type CallContext,
  type ChargeReceipt,
  evaluateAndCharge,
} from "../../core/approvals/evaluator.ts";
import { type AuditEvent, type AuditSubject, auditEvent } from "../../core/audit/event.ts";
import type { ApprovalStatus, InboxPage, OpenApproval } from "../../core/protocol/approvals.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import type { OutcomeSettlement, UnknownCall } from "../../core/protocol/outcomes.ts";
import type { InboxEntry, OutcomeEntry } from "../../core/runs/inbox.ts";
import { systemClock } from "../clock.ts";
import { loadPolicyContext } from "../db/policy-cache.ts";
import type { Page, PageRequest } from "../db/query.ts";
import { Alarm, migrate, type Reply, replyWith } from "../durable/object.ts";
import { AuditOutbox, OUTBOX_SCHEMA } from "../durable/outbox.ts";
import type { Env } from "../settings/settings.ts";
import { type Address, INBOX_SCHEMA, Inbox, type Reader } from "./inbox.ts";
import { TOTALS_SCHEMA, Totals } from "./totals.ts";
import { UNKNOWN_CALLS_SCHEMA, UnknownCalls } from "./unknown-calls.ts";

const DIRECTORY_SCHEMA = `
  CREATE TABLE conversations (
    principal_id TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (principal_id, id)
  ) WITHOUT ROWID;`;

const MIGRATIONS = [
  OUTBOX_SCHEMA + INBOX_SCHEMA + TOTALS_SCHEMA + DIRECTORY_SCHEMA,
  UNKNOWN_CALLS_SCHEMA,
];

/** Nothing depends on pruning being prompt, so it is done in batches. */
const PRUNE_DELAY_MS = 3_600_000;

/** A message from a conversation to its tenant. */
export type TenantMessage = InboxEntry | OutcomeEntry | Listing;

/**
 * One for each tenant, named by its id, for what spans conversations: the inbox, the totals, the calls
 * whose outcome is unknown, and the outbox of decisions made outside a conversation.
 */
export class Tenant extends DurableObject<Env> {
  readonly #outbox = new AuditOutbox(this.ctx, this.env.DB);
  readonly #alarm = new Alarm(this.ctx.storage);
  readonly #inbox = new Inbox(this.ctx.storage.sql);
  readonly #directory = new ConversationDirectory(this.ctx.storage.sql);
  readonly #totals = new Totals(this.ctx.storage.sql);
  readonly #unknownCalls = new UnknownCalls(this.ctx.storage.sql);

  constructor(state: DurableObjectState, env: Env) {
    super(state, env);
    migrate(state.storage, MIGRATIONS);
  }

  /** Replies once the events are durable. Recording the same event again is harmless. */
  record(...events: AuditEvent[]): Promise<Reply<void>> {
    return replyWith(() => {
      if (this.#outbox.backlog() >= LIMITS.outboxEvents) {
        throw new CountersignError("unavailable", AUDIT_BACKLOG.reason);
      }
      this.#write(() => {
        for (const event of events) this.#outbox.add(event);
      });
      this.#outbox.flushSoon();
    });
  }

  /** Evaluates a call that reads or adds to a total. The method's name and reply are released formats. */
  weigh(call: CallContext): Promise<Reply<{ verdict: CallDecision; receipts: ChargeReceipt[] }>> {
    return replyWith(async () => {
      const policyContext = await loadPolicyContext(this.env, call.identity, { fresh: call.fresh });
      const { decision, receipts } = this.ctx.storage.transactionSync(() =>
        evaluateAndCharge(policyContext, call, this.#totals, Date.now()),
      );
      if (receipts.length > 0) this.#schedule();
      return { verdict: decision, receipts };
    });
  }

  takeBack(receipts: ChargeReceipt[]): Promise<Reply<void>> {
    return replyWith(() =>
      this.#write(() => {
        for (const receipt of receipts) this.#totals.takeBack(receipt);
      }),
    );
  }

  file(entries: TenantMessage[]): Promise<Reply<void>> {
    return replyWith(() =>
      this.#write(() => {
        for (const entry of entries) {
          if ("exists" in entry) this.#directory.file(entry);
          else if ("callId" in entry) this.#unknownCalls.file(entry);
          else this.#inbox.file(entry);
        }
        if (entries.some((entry) => "callId" in entry)) this.#unknownCalls.prune();
      }),
    );
  }

  conversationsOf(principalId: string, limit: number): Promise<Reply<string[]>> {
    return replyWith(() => this.#directory.conversationsOf(principalId, limit));
  }

  findQuestion(authorizationId: string, reader: Reader): Promise<Reply<Address | undefined>> {
    return replyWith(() => this.#inbox.find(authorizationId, reader));
  }

  readQuestion(authorizationId: string, reader: Reader): Promise<Reply<OpenApproval>> {
    return replyWith(() => this.#inbox.read(authorizationId, reader, Date.now()));
  }

  approvalStatus(authorizationId: string, reader: Reader): Promise<Reply<ApprovalStatus>> {
    return replyWith(() => this.#inbox.status(authorizationId, reader, Date.now()));
  }

  inbox(reader: Reader, after: number, limit: number): Promise<Reply<InboxPage>> {
    return replyWith(() => this.#inbox.page(reader, after, limit, Date.now()));
  }

  unknownCalls(request: PageRequest): Promise<Reply<Page<UnknownCall>>> {
    return replyWith(() => this.#unknownCalls.page(request));
  }

  findUnknownCall(callId: string): Promise<Reply<AuditSubject>> {
    return replyWith(() => this.#unknownCalls.subjectOf(callId));
  }

  /** For a call that no conversation has. */
  settleOutcome(callId: string, given: OutcomeSettlement, by: string): Promise<Reply<void>> {
    return replyWith(() => {
      const subject = this.#unknownCalls.subjectOf(callId);
      this.#write(() => {
        this.#unknownCalls.file({ callId });
        this.#outbox.add(auditEvent(systemClock(), subject, settledNote(given, by)));
      });
      this.#outbox.flushSoon();
    });
  }

  override alarm(): Promise<void> {
    return this.#alarm.handle(async () => {
      await this.#outbox.drain();
      this.#write(() => {
        this.#inbox.prune(Date.now());
        this.#totals.prune(Date.now());
      });
    });
  }

  #write<T>(work: () => T): T {
    const result = this.ctx.storage.transactionSync(work);
    this.#schedule();
    return result;
  }

  #schedule(): void {
    this.#alarm.wakeBy(this.#outbox.dueAt(Date.now()));
    for (const at of [this.#inbox.pruneAt(), this.#totals.pruneAt()]) {
      this.#alarm.wakeBy(at && at + PRUNE_DELAY_MS);
    }
  }
}

export interface Listing {
  tenantId: string;
  principalId: string;
  conversationId: string;
  exists: boolean;
}

/** Which conversations each principal has. Their names are hashes, so erasure could not find them otherwise. */
class ConversationDirectory {
  readonly #sql: SqlStorage;

  constructor(sql: SqlStorage) {
    this.#sql = sql;
  }

  file({ principalId, conversationId, exists }: Listing): void {
    const query = exists
      ? "INSERT OR IGNORE INTO conversations VALUES (?, ?)"
      : "DELETE FROM conversations WHERE principal_id = ? AND id = ?";
    this.#sql.exec(query, principalId, conversationId);
  }

  conversationsOf(principalId: string, limit: number): string[] {
    const query = "SELECT id FROM conversations WHERE principal_id = ? LIMIT ?";
    return this.#sql
      .exec<{ id: string }>(query, principalId, limit)
      .toArray()
      .map(({ id }) => id);
  }
}
