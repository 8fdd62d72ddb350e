import type { Clock } from "../core/protocol/clock.ts";

export function clockAt(now: number): Clock {
  return { now, randomId: () => crypto.randomUUID().replaceAll("-", "") };
}
