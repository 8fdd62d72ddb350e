import type { SWRConfiguration } from "swr";
import type { CountersignError } from "../core/protocol/errors.ts";
import type { Api } from "./api.ts";

export const REFRESH_MS = 2000;

/** A request that an outage swallowed is given up soon, so a page is current within 5 s of its end. */
const PATIENCE_MS = 3500;
const RETRY_MS = 1000;

/** SWR's own retries back off to minutes, during which a page would not be corrected. */
export const POLLING = {
  dedupingInterval: 0,
  focusThrottleInterval: 0,
  onErrorRetry(error: CountersignError, _key, _config, revalidate, options): void {
    if (error.code !== "not_found") setTimeout(revalidate, RETRY_MS, options);
  },
} satisfies SWRConfiguration;

export function poll<T>(api: Api, path: string): Promise<T> {
  return api.send<T>("GET", path, { patienceMs: PATIENCE_MS });
}
