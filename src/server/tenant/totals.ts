import type { CallContext, ChargeReceipt, TotalsStore } from "../../core/approvals/evaluator.ts";
import { calculateDecimal, roundSum } from "../../core/cel/arithmetic.ts";
import type { Total } from "../../core/policy/compile.ts";
import type { Charge } from "../../core/policy/totals.ts";
import type { JsonObject } from "../../core/protocol/json.ts";

export const TOTALS_SCHEMA = `
  CREATE TABLE totals (
    account TEXT NOT NULL, until INTEGER NOT NULL, expires INTEGER NOT NULL, amount REAL NOT NULL,
    PRIMARY KEY (account, until)
  ) WITHOUT ROWID;
  CREATE INDEX totals_by_expiry ON totals (expires);`;

/**
 * Amounts are kept by slices of the window, so a sum reads a bounded number of rows. A slice counts
 * until its end has left the window: a total may overcount, but never undercounts.
 */
const SLICES_PER_WINDOW = 1000;

export class Totals implements TotalsStore {
  readonly #sql: SqlStorage;

  constructor(sql: SqlStorage) {
    this.#sql = sql;
  }

  /** What conditions see as `totals`. */
  read(totals: readonly Total[], call: CallContext, now: number): JsonObject {
    const query = "SELECT total(amount) AS sum FROM totals WHERE account = ? AND until > ?";
    const sumOf = (total: Total): number =>
      this.#sql.exec<{ sum: number }>(query, accountOf(total, call), now - total.windowMs).one()
        .sum;
    return Object.fromEntries(totals.map((total) => [total.name, roundSum(sumOf(total))]));
  }

  add(
    totals: readonly Total[],
    call: CallContext,
    charges: readonly Charge[],
    now: number,
  ): ChargeReceipt[] {
    return totals.flatMap((total) => {
      const amount = charges.find((charge) => charge.total === total.name)?.amount;
      if (amount === undefined) return [];
      const sliceMs = Math.ceil(total.windowMs / SLICES_PER_WINDOW);
      const until = Math.ceil(now / sliceMs) * sliceMs;
      const account = accountOf(total, call);
      const sum = calculateDecimal("+", this.#amountIn(account, until), amount);
      this.#sql.exec(
        "INSERT INTO totals VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET amount = excluded.amount",
        ...[account, until, until + total.windowMs, sum],
      );
      return { account, until, amount };
    });
  }

  takeBack({ account, until, amount }: ChargeReceipt): void {
    const rest = calculateDecimal("-", this.#amountIn(account, until), amount);
    const query = "UPDATE totals SET amount = ? WHERE account = ? AND until = ?";
    this.#sql.exec(query, Math.max(rest, 0), account, until);
  }

  /** A slice is added to here, not in SQL, whose binary rounding errors would build up. */
  #amountIn(account: string, until: number): number {
    const query = "SELECT total(amount) AS sum FROM totals WHERE account = ? AND until = ?";
    return roundSum(this.#sql.exec<{ sum: number }>(query, account, until).one().sum);
  }

  prune(now: number): void {
    this.#sql.exec("DELETE FROM totals WHERE expires <= ?", now);
  }

  pruneAt(): number | undefined {
    const query = "SELECT min(expires) AS expires FROM totals";
    return this.#sql.exec<{ expires: number | null }>(query).one().expires ?? undefined;
  }
}

function accountOf({ name, per }: Total, { conversationId, identity }: CallContext): string {
  const holder = { conversation: conversationId, principal: identity.principalId, tenant: "" }[per];
  return JSON.stringify([name, per, holder]);
}
