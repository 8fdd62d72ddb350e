/** The principal's newest verified token in a conversation counts, also for runs under way. */
import type { Identity } from "../protocol/identity.ts";
import type { Step } from "./store.ts";

export function identityOf(
  { ledger }: Pick<Step, "ledger">,
  run: { identity: Identity },
): Identity {
  return ledger.identity() ?? run.identity;
}

/** Call it when a token is presented, and not for each use, so that an idle tab undoes nothing. */
export function noteIdentity({ ledger, now }: Step, presented: Identity): void {
  const known = ledger.identity() ?? ledger.openRuns().at(-1)?.identity;
  const isOutdated = known && now < known.expiresAt && isOlder(presented, known);
  const newest = isOutdated ? known : presented;
  if (JSON.stringify(newest) !== JSON.stringify(ledger.identity())) ledger.saveIdentity(newest);
}

function isOlder(one: Identity, other: Identity): boolean {
  const [issuedAt, otherIssuedAt] = [one.claims.iat, other.claims.iat];
  return typeof issuedAt === "number" && typeof otherIssuedAt === "number"
    ? issuedAt < otherIssuedAt
    : one.expiresAt < other.expiresAt;
}
