import useSWR, { type SWRConfiguration, type SWRResponse } from "swr";
import type { CountersignError } from "../core/protocol/errors.ts";
import { useSession } from "./session.ts";

/** The JSON at `path`, or nothing while it is null. `refreshInterval` keeps it live. */
export function useApi<T>(
  path: string | null,
  options?: SWRConfiguration<T, CountersignError>,
): SWRResponse<T, CountersignError> {
  return useSWR<T, CountersignError>(path, useSession().api.get<T>, options);
}
