import { DAY_MS } from "../protocol/time.ts";
import { spend } from "./budget.ts";
import { ConditionError, Duration, type Implementation, Timestamp } from "./values.ts";

const MILLISECOND = 1_000_000n;
export const SECOND = 1000n * MILLISECOND;
const MINUTE = 60n * SECOND;
const HOUR = 60n * MINUTE;
const YEAR_1 = -62_135_596_800n * SECOND;
const YEAR_10000 = 253_402_300_800n * SECOND;
const TIME_ZONE_STEPS = 250;
const TIME_ZONES_KEPT = 32;

const TIMESTAMP_RANGE = new ConditionError("timestamp outside the years 1 to 9999");
const DURATION_RANGE = new ConditionError("duration of more than 292 years");
const BAD_TIMESTAMP = new ConditionError("not an RFC 3339 timestamp, as 2030-01-31T09:00:00Z is");
const BAD_DURATION = new ConditionError("not a duration; the units are h, m, s, ms, us and ns");
const BAD_TIME_ZONE = new ConditionError("not a time zone, as Europe/Paris and +05:30 are");

export function checkedTimestamp(nanos: bigint): Timestamp | ConditionError {
  if (nanos < YEAR_1 || nanos >= YEAR_10000) return TIMESTAMP_RANGE;
  const extra = (nanos - YEAR_1) % MILLISECOND;
  return new Timestamp(Number((nanos - extra) / MILLISECOND), Number(extra));
}

export function checkedDuration(nanos: bigint): Duration | ConditionError {
  return BigInt.asIntN(64, nanos) === nanos ? new Duration(nanos) : DURATION_RANGE;
}

const RFC_3339 = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)$/;

export function parseTimestamp(text: string): Timestamp | ConditionError {
  const [, local, fraction = "", offset] = RFC_3339.exec(text) ?? [];
  const epochMs = Date.parse(`${local}${offset}`);
  // Date takes 30 February for a day in March, so see that the fields come back as they went in.
  if (Number.isNaN(epochMs) || new Date(`${local}Z`).toISOString() !== `${local}.000Z`) {
    return BAD_TIMESTAMP;
  }
  return checkedTimestamp(BigInt(epochMs) * MILLISECOND + BigInt(fraction.padEnd(9, "0")));
}

const UNITS = { ns: 1n, us: 1000n, µs: 1000n, ms: MILLISECOND, s: SECOND, m: MINUTE, h: HOUR };
const DURATION_PART = /(?=\.?\d)(\d{0,20})(?:\.(\d{0,20}))?(ns|us|µs|ms|s|m|h)/gy;

export function parseDuration(text: string): Duration | ConditionError {
  const unsigned = text.replace(/^[+-]/, "");
  if (unsigned === "0") return new Duration(0n);
  let nanos = 0n;
  let read = 0;
  for (const [part, whole, fraction = "", unit] of unsigned.matchAll(DURATION_PART)) {
    const scaled = BigInt(`${whole}${fraction}`) * UNITS[unit as keyof typeof UNITS];
    nanos += scaled / 10n ** BigInt(fraction.length);
    read += part.length;
  }
  if (read === 0 || read < unsigned.length) return BAD_DURATION;
  return checkedDuration(text.startsWith("-") ? -nanos : nanos);
}

function formatFraction(nanos: bigint): string {
  return `.${nanos.toString().padStart(9, "0")}`.replace(/\.?0*$/, "");
}

export function formatTimestamp({ epochMs, nanos }: Timestamp): string {
  const toTheSecond = new Date(epochMs).toISOString().slice(0, 19);
  return `${toTheSecond}${formatFraction((nanos - YEAR_1) % SECOND)}Z`;
}

export function formatDuration({ nanos }: Duration): string {
  const size = nanos < 0n ? -nanos : nanos;
  return `${nanos < 0n ? "-" : ""}${size / SECOND}${formatFraction(size % SECOND)}s`;
}

const OFFSET = /^([+-]?)([01]\d|2[0-3]):([0-5]\d)(?::(\d\d))?$/;
const zoneFormats = new Map<string, Intl.DateTimeFormat>();

function namedZoneOffset(timeZone: string, epochMs: number): string {
  spend(TIME_ZONE_STEPS);
  let format = zoneFormats.get(timeZone);
  if (!format) {
    try {
      format = new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
    } catch {
      return "";
    }
    if (zoneFormats.size === TIME_ZONES_KEPT) zoneFormats.clear();
    zoneFormats.set(timeZone, format);
  }
  return format.format(epochMs).split("GMT")[1] || "00:00";
}

export function zoneOffsetMs(zone: string, epochMs: number): number | ConditionError {
  if (zone.length > 64) return BAD_TIME_ZONE;
  const offset = OFFSET.exec(zone) ?? OFFSET.exec(namedZoneOffset(zone, epochMs));
  if (!offset) return BAD_TIME_ZONE;
  const [, sign, hours, minutes, seconds = 0] = offset;
  const size = (Number(hours) * 60 + Number(minutes)) * 60 + Number(seconds);
  return size * (sign === "-" ? -1000 : 1000);
}

/** `ofDate` gets a Date whose UTC fields show the clock of the zone that was asked for. */
function accessor(
  ofDate: (date: Date) => number,
  ofDuration?: (nanos: bigint) => bigint,
): Implementation {
  return (time, zone) => {
    if (time instanceof Duration && zone === undefined) return ofDuration?.(time.nanos);
    if (!(time instanceof Timestamp) || (zone !== undefined && typeof zone !== "string")) {
      return undefined;
    }
    const offsetMs = zone === undefined ? 0 : zoneOffsetMs(zone, time.epochMs);
    if (offsetMs instanceof ConditionError) return offsetMs;
    return BigInt(ofDate(new Date(time.epochMs + offsetMs)));
  };
}

export const TIME_ACCESSORS: Readonly<Record<string, Implementation>> = {
  getFullYear: accessor((date) => date.getUTCFullYear()),
  getMonth: accessor((date) => date.getUTCMonth()),
  getDate: accessor((date) => date.getUTCDate()),
  getDayOfMonth: accessor((date) => date.getUTCDate() - 1),
  getDayOfWeek: accessor((date) => date.getUTCDay()),
  getDayOfYear: accessor((date) => (date.getTime() - new Date(date).setUTCMonth(0, 1)) / DAY_MS),
  getHours: accessor(
    (date) => date.getUTCHours(),
    (nanos) => nanos / HOUR,
  ),
  getMinutes: accessor(
    (date) => date.getUTCMinutes(),
    (nanos) => nanos / MINUTE,
  ),
  getSeconds: accessor(
    (date) => date.getUTCSeconds(),
    (nanos) => nanos / SECOND,
  ),
  getMilliseconds: accessor(
    (date) => date.getUTCMilliseconds(),
    (nanos) => (nanos % SECOND) / MILLISECOND,
  ),
};
