import type { Clock } from "../core/protocol/time.ts";

export function systemClock(): Clock {
  return { now: Date.now(), randomId };
}

export function randomId(): string {
  return crypto.getRandomValues(new Uint8Array(16)).toHex();
}
