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
import type { ThreadSummary } from "../../core/protocol/transcript.ts";
import type { InboxEntry, OutcomeEntry } from "../../core/runs/inbox.ts";
import { SLACK_SCHEMA, SlackPosts } from "../channels/slack/posts.ts";
import { SlackSender } from "../channels/slack/sender.ts";
import { systemClock } from "../clock.ts";
import { loadPolicyContext } from "../db/policy-cache.ts";
import type { Page, PageRequest } from "../db/query.ts";
import { AuditOutbox, OUTBOX_SCHEMA } from "../durable/audit-outbox.ts";
import { Alarm, migrate, objectClient, type Reply, replyWith } from "../durable/object.ts";
import { Outbox, outboxSchema } from "../durable/outbox.ts";
import type { Env } from "../settings/settings.ts";
import {
  ConversationDirectory,
  DIRECTORY_SCHEMA,
  KEY_COLUMN_SCHEMA,
  LAST_USE_SCHEMA,
  type Listing,
} from "./directory.ts";
import { type Address, INBOX_SCHEMA, Inbox, type InboxOrder, type Reader } from "./inbox.ts";
import { SINGLE_USE_SCHEMA, SingleUse } from "./single-use.ts";
import { THREADS_SCHEMA, ThreadIndex } from "./threads.ts";
import { TOTALS_SCHEMA, Totals } from "./totals.ts";
import { UNKNOWN_CALLS_SCHEMA, UnknownCalls } from "./unknown-calls.ts";

const REVOCATIONS_TABLE = "revocations";

const MIGRATIONS = [
  OUTBOX_SCHEMA + INBOX_SCHEMA + TOTALS_SCHEMA + DIRECTORY_SCHEMA,
  UNKNOWN_CALLS_SCHEMA,
  KEY_COLUMN_SCHEMA + outboxSchema(REVOCATIONS_TABLE) + SLACK_SCHEMA + SINGLE_USE_SCHEMA,
  THREADS_SCHEMA,
  LAST_USE_SCHEMA,
];

/** Nothing depends on pruning being prompt, so it is done in batches. */
const PRUNE_DELAY_MS = 3_600_000;
const SENDING_MS = 2000;

/** A message from a conversation to its tenant. */
export type TenantMessage = InboxEntry | OutcomeEntry | Listing;

/**
 * One for each tenant, named by its id, for what spans conversations: the inbox, the totals, the calls
 * whose outcome is unknown, its Slack messages, and the outbox of decisions made outside a conversation.
 */
export class Tenant extends DurableObject<Env> {
  readonly #outbox = new AuditOutbox(this.ctx, this.env);
  /** The conversations that are still to be told that their key is revoked. */
  readonly #revocations = new Outbox(this.ctx, {
    table: REVOCATIONS_TABLE,
    gatherMs: 0,
    batchSize: 50,
    longestRetryMs: 30_000,
    deliver: async (messages): Promise<void> => {
      const conversations = messages.map(({ json }) =>
        objectClient<{ revokeKey(): Promise<Reply<void>> }>(
          this.env,
          "CONVERSATIONS",
          JSON.parse(json),
        ),
      );
      await Promise.all(conversations.map(({ retrying }) => retrying((it) => it.revokeKey())));
    },
  });
  readonly #alarm = new Alarm(this.ctx.storage);
  readonly #inbox = new Inbox(this.ctx.storage.sql);
  readonly #directory = new ConversationDirectory(this.ctx.storage.sql);
  readonly #totals = new Totals(this.ctx.storage.sql);
  readonly #unknownCalls = new UnknownCalls(this.ctx.storage.sql);
  readonly #singleUse = new SingleUse(this.ctx.storage.sql);
  readonly #threads = new ThreadIndex(this.ctx.storage.sql);
  readonly #slackPosts = new SlackPosts(this.ctx.storage.sql);
  readonly #slack = new SlackSender(this.env, this.ctx.storage.kv, this.#slackPosts);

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
    return replyWith(() => {
      this.#write(() => {
        for (const entry of entries) {
          if ("exists" in entry) this.#directory.file(entry);
          else if ("callId" in entry) this.#unknownCalls.file(entry);
          else {
            this.#inbox.file(entry);
            this.#slackPosts.file(entry, Date.now());
          }
        }
        if (entries.some((entry) => "callId" in entry)) this.#unknownCalls.prune();
      });
      this.#sendToSlack();
    });
  }

  spendOnce(name: string, forMs: number): Promise<Reply<boolean>> {
    return replyWith(() => this.#singleUse.spend(name, Date.now() + forMs, Date.now()));
  }

  issueCode(name: string, code: string, value: string, forMs: number): Promise<Reply<void>> {
    return replyWith(() => this.#singleUse.issue(name, code, value, Date.now() + forMs));
  }

  redeemCode(name: string, code: string): Promise<Reply<string | undefined>> {
    return replyWith(() => this.#singleUse.redeem(name, code, Date.now()));
  }

  fileReply(threadId: string, keys: string[]): Promise<Reply<void>> {
    return replyWith(() => this.#threads.add(threadId, keys));
  }

  findThread(keys: string[]): Promise<Reply<string | undefined>> {
    return replyWith(() => this.#threads.find(keys));
  }

  conversationsOf(principalId: string, limit: number): Promise<Reply<string[]>> {
    return replyWith(() => this.#directory.conversationsOf(principalId, limit));
  }

  threadsOf(
    principalId: string,
    agent: string,
    page: PageRequest,
  ): Promise<Reply<Page<ThreadSummary>>> {
    return replyWith(() => this.#directory.threadsOf(principalId, agent, page));
  }

  revokeKey(keyId: string): Promise<Reply<void>> {
    return replyWith(() => {
      this.#write(() => {
        for (const id of this.#directory.conversationsOfKey(keyId)) {
          this.#revocations.post({ json: JSON.stringify(id), atMs: Date.now() });
        }
      });
      this.#revocations.flushSoon();
    });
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

  inbox(
    reader: Reader,
    after: number,
    limit: number,
    order?: InboxOrder,
  ): Promise<Reply<InboxPage>> {
    return replyWith(() => this.#inbox.page(reader, { after, limit, order }, Date.now()));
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
      this.#sendToSlack();
      await Promise.all([this.#outbox.drain(), this.#revocations.drain()]);
      this.#write(() => {
        this.#inbox.prune(Date.now());
        this.#totals.prune(Date.now());
      });
    });
  }

  /** Not awaited, so that nothing else waits for Slack. */
  #sendToSlack(): void {
    if ((this.#slackPosts.dueAt() ?? Infinity) > Date.now()) return;
    this.ctx.waitUntil(this.#slack.drain().then(() => this.#schedule()));
  }

  #write<T>(work: () => T): T {
    const result = this.ctx.storage.transactionSync(work);
    this.#schedule();
    return result;
  }

  #schedule(): void {
    for (const outbox of [this.#outbox, this.#revocations]) {
      this.#alarm.wakeBy(outbox.dueAt(Date.now()));
    }
    // One that is due is being sent. The alarm is for a crash meanwhile.
    const slackDueAt = this.#slackPosts.dueAt();
    const isSending = slackDueAt !== undefined && slackDueAt <= Date.now();
    this.#alarm.wakeBy(isSending ? Date.now() + SENDING_MS : slackDueAt);
    for (const at of [this.#inbox.pruneAt(), this.#totals.pruneAt()]) {
      this.#alarm.wakeBy(at && at + PRUNE_DELAY_MS);
    }
  }
}
