/** The current time and a source of ids. The core is given one, so that it stays pure. */
export interface Clock {
  /** In milliseconds since the epoch. */
  now: number;
  /** 32 random hex digits. */
  randomId(): string;
}

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

const UNIT_MS = { h: HOUR_MS, m: 60_000, s: 1000, ms: 1 } as const;
export const DURATION = /^(?:\d+(?:\.\d+)?(?:ms|h|m|s))+$/;
const TERM = /([\d.]+)(ms|h|m|s)/g;

/** `500ms`, `90s`, `2m` or `1h30m` in milliseconds; undefined for anything else. */
export function parseDuration(text: string): number | undefined {
  if (!DURATION.test(text)) return undefined;
  let ms = 0;
  for (const [, count, unit] of text.matchAll(TERM)) {
    ms += Number(count) * UNIT_MS[unit as keyof typeof UNIT_MS];
  }
  return Number.isSafeInteger(Math.round(ms)) ? Math.round(ms) : undefined;
}

/** Spells a duration as `500ms`, `2s`, `1m30s` or `1h0m0s`. */
export function formatDuration(ms: number): string {
  if (ms > 0 && ms < UNIT_MS.s) return `${ms}ms`;
  const hours = Math.floor(ms / UNIT_MS.h);
  const minutes = Math.floor((ms % UNIT_MS.h) / UNIT_MS.m);
  const seconds = (ms % UNIT_MS.m) / UNIT_MS.s;
  if (hours > 0) return `${hours}h${minutes}m${seconds}s`;
  return minutes > 0 ? `${minutes}m${seconds}s` : `${seconds}s`;
}
