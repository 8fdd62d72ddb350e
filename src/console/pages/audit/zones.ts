/** A wall-clock time is kept as a `Date` whose UTC fields are what that zone's clocks show. */

export const OWN_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;

export function isZone(zone: string): boolean {
  try {
    offsetMs(zone, 0);
    return true;
  } catch {
    return false;
  }
}

export function wallClockAt(zone: string, time: Date): Date {
  return new Date(time.getTime() + offsetMs(zone, time.getTime()));
}

export function timeOf(zone: string, wallClockMs: number): Date {
  // The offset may change between the first guess and the time itself.
  const guess = wallClockMs - offsetMs(zone, wallClockMs);
  return new Date(wallClockMs - offsetMs(zone, guess));
}

function offsetMs(timeZone: string, timeMs: number): number {
  const name = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" }).format(
    timeMs,
  );
  const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d\d):(\d\d)/.exec(name) ?? [];
  return (sign === "-" ? -60_000 : 60_000) * (60 * Number(hours) + Number(minutes));
}
