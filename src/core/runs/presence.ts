import { TIMING } from "../protocol/limits.ts";
import type { Run } from "./run.ts";
import type { Step } from "./store.ts";

/** Whether anybody is there to be asked. */
export type Presence = {
  /** When a socket last ended without a close frame, or was closed in order to reconnect. */
  droppedAt?: number;
} & ({ is: "connected" } | { is: "alone"; since: number; leastGraceMs: number });

export const NEVER_CONNECTED: Presence = { is: "alone", since: 0, leastGraceMs: 0 };

export function notePresence({ ledger, now }: Step, connected: boolean): void {
  const { is, droppedAt } = ledger.presence();
  if (connected === (is === "connected")) return;
  ledger.savePresence(
    connected ? { is: "connected" } : { is: "alone", since: now, leastGraceMs: 0, droppedAt },
  );
}

/** A drop is the network's doing, so the person gets time to return. */
export function noteDrop({ ledger, now }: Step): void {
  ledger.savePresence({ ...ledger.presence(), droppedAt: now });
}

/** Connections that vanish in a restart are not the person's doing, so they get time to return. */
export function noteLostConnections({ ledger, now }: Step): void {
  if (ledger.presence().is !== "connected") return;
  ledger.savePresence({ is: "alone", since: now, leastGraceMs: TIMING.reconnectAfterRestartMs });
}

/** When the run's `ifClosed` applies, unless somebody connects first. */
export function desertedAt(presence: Presence, { settings, openedAt }: Run): number | undefined {
  if (presence.is === "connected" || settings.ifClosed === "wait") return undefined;
  const { since, leastGraceMs, droppedAt = 0 } = presence;
  return Math.max(
    Math.max(since, openedAt) + settings.disconnectGraceMs,
    since + leastGraceMs,
    droppedAt + (settings.dropGraceMs ?? 0),
  );
}
