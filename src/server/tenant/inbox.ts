import {
  type ApprovalStatus,
  type InboxPage,
  isAwaitedOf,
  type OpenApproval,
} from "../../core/protocol/approvals.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { NO_SUCH_REQUEST } from "../../core/runs/answer.ts";
import type { InboxEntry } from "../../core/runs/inbox.ts";

export const INBOX_SCHEMA = `
  CREATE TABLE questions (
    position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,
    deadline INTEGER NOT NULL, address TEXT NOT NULL, open TEXT
  );
  CREATE INDEX questions_by_deadline ON questions (deadline);
  CREATE TABLE audiences (
    audience TEXT NOT NULL, position INTEGER NOT NULL, PRIMARY KEY (audience, position)
  ) WITHOUT ROWID;`;

/** Past its deadline, so that people can read its outcome and a late answer gets 409, not 404. */
const KEEP_SETTLED_MS = 86_400_000;
const PAGE_BYTES = 4_000_000;
/** Added to the position of a request that does not need the reader, to rank it after those that do. */
const LATER = 1e12;

export type InboxOrder = "oldest" | "needsYou";

export interface InboxRequest {
  after: number;
  limit: number;
  order?: InboxOrder;
}

type Listed = { position: number; awaited: string | null };

export type Address = Omit<InboxEntry, "open" | "slack">;

export interface Reader {
  principalId: string;
  roles: string[];
}

/** A tenant's approval requests, indexed by each principal and role that may see them. */
export class Inbox {
  readonly #sql: SqlStorage;

  constructor(sql: SqlStorage) {
    this.#sql = sql;
  }

  file({ open, slack: _, ...address }: InboxEntry): void {
    const row = [
      address.authorizationId,
      address.deadline,
      JSON.stringify(address),
      open ? JSON.stringify(open) : null,
    ];
    // Most entries keep their deadline, and an update that leaves its index alone writes one row, not three.
    const [updated] = this.#sql
      .exec<{ position: number }>(
        "UPDATE questions SET address = ?3, open = ?4 WHERE id = ?1 AND deadline = ?2 RETURNING position",
        ...row,
      )
      .toArray();
    const { position } =
      updated ??
      this.#sql
        .exec<{ position: number }>(
          `INSERT INTO questions (id, deadline, address, open) VALUES (?, ?, ?, ?)
           ON CONFLICT (id) DO UPDATE
             SET deadline = excluded.deadline, address = excluded.address, open = excluded.open
           RETURNING position`,
          ...row,
        )
        .one();
    this.#setListed(address, position, open !== undefined);
  }

  /** Which conversation has a request, pending or settled, if this reader may see it. */
  find(authorizationId: string, reader: Reader): Address | undefined {
    const query = "SELECT address FROM questions WHERE id = ?";
    const [row] = this.#sql.exec<{ address: string }>(query, authorizationId).toArray();
    const address: Address | undefined = row && JSON.parse(row.address);
    const theirs = audiencesOf(reader);
    return address && audiencesOf(address).some((it) => theirs.includes(it)) ? address : undefined;
  }

  /** One request, as a page would list it. */
  read(authorizationId: string, reader: Reader, now: number): OpenApproval {
    const address = this.find(authorizationId, reader);
    if (!address) throw new CountersignError("not_found", NO_SUCH_REQUEST);
    const query = "SELECT open FROM questions WHERE id = ?";
    const { open } = this.#sql.exec<{ open: string | null }>(query, authorizationId).one();
    if (open === null || address.deadline <= now) {
      throw new CountersignError(
        "conflict",
        "this approval request is settled, replaced or expired",
      );
    }
    return approvalOf({ open, deadline: address.deadline }, now);
  }

  status(authorizationId: string, reader: Reader, now: number): ApprovalStatus {
    const address = this.find(authorizationId, reader);
    if (!address) throw new CountersignError("not_found", NO_SUCH_REQUEST);
    if (address.outcome) return address.outcome;
    // A passed deadline does not prove an expiry: a last-moment approval may still be in an outbox.
    const query = `SELECT open -> '$.approvedBy' AS approvedBy FROM questions
      WHERE id = ? AND open IS NOT NULL AND deadline > ?`;
    const [row] = this.#sql
      .exec<{ approvedBy: string | null }>(query, authorizationId, now)
      .toArray();
    if (!row) return { status: "unknown" };
    return { status: "pending", approvedBy: JSON.parse(row.approvedBy ?? "[]") };
  }

  page(reader: Reader, { after, limit, order }: InboxRequest, now: number): InboxPage {
    const ranked =
      order === "needsYou"
        ? this.#rankByNeed(reader, now)
        : this.#listed(reader, after, limit + 1, now).map(({ position }) => position);
    const ranks = ranked.filter((rank) => rank > after);

    const approvals: OpenApproval[] = [];
    let bytes = 0;
    for (const rank of ranks.slice(0, limit)) {
      const query = "SELECT open, deadline FROM questions WHERE position = ?";
      const row = this.#sql.exec<{ open: string; deadline: number }>(query, rank % LATER).one();
      const need = order === "needsYou" && { needsYou: rank < LATER };
      approvals.push({ ...approvalOf(row, now), ...need });
      bytes += row.open.length;
      if (bytes > PAGE_BYTES) break;
    }
    const hasMore = approvals.length < ranks.length;
    return {
      approvals,
      ...(hasMore && { next: String(ranks[approvals.length - 1]) }),
      ...(order === "needsYou" && { needsYou: ranked.filter((rank) => rank < LATER).length }),
    };
  }

  /** Oldest first. It reads `limit` from each of the reader's audiences, however many are open. */
  #listed(reader: Reader, after: number, limit: number, now: number): Listed[] {
    const found = audiencesOf(reader).flatMap((audience) =>
      this.#sql.exec<Listed>(PAGE_QUERY, audience, after, now, limit).toArray(),
    );
    const distinct = new Map(found.map((row) => [row.position, row]));
    return [...distinct.values()].sort((a, b) => a.position - b.position).slice(0, limit);
  }

  #rankByNeed(reader: Reader, now: number): number[] {
    const ranks = this.#listed(reader, 0, LIMITS.inboxRanked, now).map(({ position, awaited }) =>
      awaited === null || isAwaitedOf(JSON.parse(awaited), reader) ? position : position + LATER,
    );
    return ranks.sort((a, b) => a - b);
  }

  prune(now: number): void {
    const query = "DELETE FROM questions WHERE deadline <= ? RETURNING position, address";
    const rows = this.#sql.exec<{ position: number; address: string }>(
      query,
      now - KEEP_SETTLED_MS,
    );
    for (const { position, address } of rows.toArray()) {
      this.#setListed(JSON.parse(address), position, false);
    }
  }

  pruneAt(): number | undefined {
    const query = "SELECT min(deadline) AS deadline FROM questions";
    const { deadline } = this.#sql.exec<{ deadline: number | null }>(query).one();
    return deadline === null ? undefined : deadline + KEEP_SETTLED_MS;
  }

  #setListed(address: Address, position: number, isListed: boolean): void {
    const query = isListed
      ? "INSERT OR IGNORE INTO audiences VALUES (?, ?)"
      : "DELETE FROM audiences WHERE audience = ? AND position = ?";
    for (const audience of audiencesOf(address)) this.#sql.exec(query, audience, position);
  }
}

export const PAGE_QUERY = `
  SELECT position, address -> '$.awaited' AS awaited FROM audiences CROSS JOIN questions USING (position)
  WHERE audience = ? AND audiences.position > ? AND deadline > ? ORDER BY audiences.position LIMIT ?`;

function approvalOf(row: { open: string; deadline: number }, now: number): OpenApproval {
  return { ...JSON.parse(row.open), expiresInSeconds: Math.ceil((row.deadline - now) / 1000) };
}

function audiencesOf({ principalId, roles, named = [] }: Reader & { named?: string[] }): string[] {
  const principals = [principalId, ...named].map((id) => `principal:${id}`);
  return [...principals, ...roles.map((role) => `role:${role}`)];
}
