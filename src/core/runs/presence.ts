/** What a conversation knows of its principal: whether they are connected, and their newest token. */
import type { Identity } from "../protocol/identity.ts";
import { TIMING } from "../protocol/limits.ts";
import type { Presence, Run } from "./run.ts";
import type { Transaction } from "./store.ts";

export const NEVER_CONNECTED: Presence = { is: "alone", since: 0, leastGraceMs: 0 };

export function notePresence({ store, now }: Transaction, connected: boolean): void {
  const { is, droppedAt } = store.presence();
  if (connected === (is === "connected")) return;
  store.savePresence(
    connected ? { is: "connected" } : { is: "alone", since: now, leastGraceMs: 0, droppedAt },
  );
}

/** The person did not choose to leave, so they get time to reconnect. */
export function noteDrop({ store, now }: Transaction): void {
  store.savePresence({ ...store.presence(), droppedAt: now });
}

/** The same, for the connections that a restart ended. */
export function noteLostConnections({ store, now }: Transaction): void {
  if (store.presence().is !== "connected") return;
  store.savePresence({ is: "alone", since: now, leastGraceMs: TIMING.reconnectAfterRestartMs });
}

/** When the run's `ifClosed` applies, unless somebody connects first. */
export function disconnectedAt(
  presence: Presence,
  { settings, openedAt }: Run,
): number | undefined {
  if (presence.is === "connected" || settings.ifClosed === "wait") return undefined;
  const { since, leastGraceMs, droppedAt = 0 } = presence;
  return Math.max(
    Math.max(since, openedAt) + settings.disconnectGraceMs,
    since + leastGraceMs,
    droppedAt + (settings.dropGraceMs ?? 0),
  );
}

/** The newest verified token in a conversation counts, also for runs under way. */
export function identityOf(
  { store }: Pick<Transaction, "store">,
  fallback: { identity: Identity },
): Identity {
  return store.identity() ?? fallback.identity;
}

/** Call it when a token is presented, not on each use, so that an idle tab brings back no role. */
export function noteIdentity({ store, now }: Transaction, presented: Identity): void {
  const known = store.identity() ?? store.openRuns().at(-1)?.identity;
  const isOutdated = known && now < known.expiresAt && isOlder(presented, known);
  const newest = isOutdated ? known : presented;
  if (JSON.stringify(newest) !== JSON.stringify(store.identity())) store.saveIdentity(newest);
}

function isOlder(one: Identity, other: Identity): boolean {
  const [issuedAt, otherIssuedAt] = [one.claims.iat, other.claims.iat];
  return typeof issuedAt === "number" && typeof otherIssuedAt === "number"
    ? issuedAt < otherIssuedAt
    : one.expiresAt < other.expiresAt;
}
