import { type ReactElement, useSyncExternalStore } from "react";

const URGENT_SECONDS = 15;

function subscribeToClock(onTick: () => void): () => void {
  const timer = setInterval(onTick, 250);
  return () => clearInterval(timer);
}

/** The time left until `deadline`, which is by this device's clock. */
export function Countdown({ deadline }: { deadline: number }): ReactElement {
  const seconds = useSyncExternalStore(subscribeToClock, () =>
    Math.max(0, Math.ceil((deadline - Date.now()) / 1000)),
  );
  return (
    // A timer is not read out at every tick, even inside a live region.
    <span
      role="timer"
      aria-live="off"
      className={seconds <= URGENT_SECONDS ? "countdown urgent" : "countdown"}
    >
      {seconds === 0 ? "Time is up" : `${formatTimeLeft(seconds)} left`}
    </span>
  );
}

/** How long ago `since` was, which is by this device's clock. */
export function Age({ since }: { since: number }): string {
  const minutes = useSyncExternalStore(subscribeToClock, () =>
    Math.floor((Date.now() - since) / 60_000),
  );
  if (minutes < 1) return "under a minute ago";
  return `${minutes < 60 ? `${minutes} min` : formatTimeLeft(60 * minutes)} ago`;
}

/** `4:59`, `3 h 20 min` or `2 days 23 h`. It rounds down, so it never shows more time than there is. */
export function formatTimeLeft(seconds: number): string {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  const days = Math.floor(hours / 24);
  const rest = (count: number, unit: string): string => (count > 0 ? ` ${count} ${unit}` : "");
  if (days > 0) return `${days} ${days === 1 ? "day" : "days"}${rest(hours % 24, "h")}`;
  if (hours > 0) return `${hours} h${rest(minutes % 60, "min")}`;
  return `${minutes}:${String(seconds % 60).padStart(2, "0")}`;
}
