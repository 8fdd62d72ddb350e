/** The approval requests that a tenant posts to Slack, and the messages that it has sent for each. */
import type { Awaited } from "../../../core/protocol/approvals.ts";
import { LIMITS } from "../../../core/protocol/limits.ts";
import type { InboxEntry, SlackDetails } from "../../../core/runs/inbox.ts";
import { log } from "../../log.ts";
import { type MessageState, toSlackRequest } from "./message.ts";

export const SLACK_SCHEMA = `
  CREATE TABLE slack_posts (
    position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, revision INTEGER NOT NULL,
    due_ms INTEGER, deadline INTEGER NOT NULL, post TEXT NOT NULL
  );
  CREATE INDEX slack_posts_by_due ON slack_posts (due_ms) WHERE due_ms IS NOT NULL;
  CREATE TABLE slack_messages (
    id TEXT NOT NULL, place TEXT NOT NULL, message TEXT NOT NULL, PRIMARY KEY (id, place)
  ) WITHOUT ROWID;`;

/** How long after its last change, or its deadline, a post is given up. */
export const GIVE_UP_AFTER_MS = 86_400_000;

/** Pruning reads every post, so it is done once for this many new ones. */
const PRUNE_EVERY = 256;

/** What the messages of one request should say. */
export interface Post extends Omit<MessageState, "link">, SlackDetails {
  requesterId: string;
  /** As of when it was last open. */
  awaited: Awaited;
  changedAt: number;
}

export interface DuePost {
  id: string;
  revision: number;
  post: Post;
}

/** A message that Slack has, by the conversation and timestamp that Slack knows it by. */
export interface SentMessage {
  channel: string;
  ts: string;
  /** Of the post that it shows. */
  revision: number;
  chasedAt?: number;
}

type Row = { id: string; revision: number; post: string };

/**
 * It keeps each request's latest state and no queue of changes, so after an outage a message is
 * sent once, as it should now read.
 */
export class SlackPosts {
  readonly #sql: SqlStorage;

  constructor(sql: SqlStorage) {
    this.#sql = sql;
  }

  file(entry: InboxEntry, now: number): void {
    const { authorizationId: id, tenantId, principalId, slack, open, awaited, outcome } = entry;
    if (!slack) return;
    const query = "SELECT post FROM slack_posts WHERE id = ?";
    const [row] = this.#sql.exec<Pick<Row, "post">>(query, id).toArray();
    const known: Pick<Post, "request" | "awaited"> | undefined =
      open && awaited ? { request: toSlackRequest(open), awaited } : row && JSON.parse(row.post);
    if (!known) return;
    const latest = { tenantId, requesterId: principalId, outcome, changedAt: now };
    const post = JSON.stringify({ ...known, ...slack, ...latest } satisfies Post);
    if (row) {
      const update = "SET revision = revision + 1, due_ms = ?, deadline = ?, post = ?";
      this.#sql.exec(`UPDATE slack_posts ${update} WHERE id = ?`, now, entry.deadline, post, id);
    } else {
      const insert = "INSERT INTO slack_posts VALUES (NULL, ?, 0, ?, ?, ?) RETURNING position";
      const added = this.#sql.exec<{ position: number }>(insert, id, now, entry.deadline, post);
      if (added.one().position % PRUNE_EVERY === 0) this.#prune(now);
    }
  }

  dueAt(): number | undefined {
    const query = "SELECT min(due_ms) AS at FROM slack_posts WHERE due_ms IS NOT NULL";
    return this.#sql.exec<{ at: number | null }>(query).one().at ?? undefined;
  }

  nextDue(now: number): DuePost | undefined {
    const query =
      "SELECT id, revision, post FROM slack_posts WHERE due_ms <= ? ORDER BY due_ms, position LIMIT 1";
    const [row] = this.#sql.exec<Row>(query, now).toArray();
    return row && { ...row, post: JSON.parse(row.post) };
  }

  /** With null, nothing is due until it changes. One that has changed since it was read stays due. */
  setDue({ id, revision }: DuePost, at: number | null): void {
    const query = "UPDATE slack_posts SET due_ms = ? WHERE id = ? AND revision = ?";
    this.#sql.exec(query, at, id, revision);
  }

  remove(id: string): void {
    this.#sql.exec("DELETE FROM slack_posts WHERE id = ?", id);
    this.#sql.exec("DELETE FROM slack_messages WHERE id = ?", id);
  }

  /** By the channel's name and the address that the message was sent to, as JSON. */
  messagesOf(id: string): Map<string, SentMessage> {
    const query = "SELECT place, message FROM slack_messages WHERE id = ?";
    const rows = this.#sql.exec<{ place: string; message: string }>(query, id).toArray();
    return new Map(rows.map(({ place, message }) => [place, JSON.parse(message)]));
  }

  saveMessage(id: string, place: string, message: SentMessage): void {
    const query = "REPLACE INTO slack_messages VALUES (?, ?, ?)";
    this.#sql.exec(query, id, place, JSON.stringify(message));
  }

  /** Drops those that never heard of their end, and past the limit the oldest. */
  #prune(now: number): void {
    const query = `SELECT id FROM slack_posts WHERE deadline < ? OR position <=
      (SELECT position FROM slack_posts ORDER BY position DESC LIMIT 1 OFFSET ?)`;
    const rows = this.#sql.exec<Pick<Row, "id">>(query, now - GIVE_UP_AFTER_MS, LIMITS.slackPosts);
    const dropped = rows.toArray();
    for (const { id } of dropped) this.remove(id);
    if (dropped.length > 0) log("slack_posts_dropped", { count: dropped.length });
  }
}
