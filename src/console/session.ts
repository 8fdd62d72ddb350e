import { createContext, use } from "react";
import useSWR, { type SWRConfiguration, type SWRResponse } from "swr";
import type { CountersignError } from "../core/protocol/errors.ts";
import type { Me } from "../core/protocol/identity.ts";
import type { Api } from "./api.ts";

export interface Session {
  me: Me;
  /** A user's own tenant, or the one that the administrator picked. */
  tenantId: string;
  /** Where that tenant's administration routes begin. */
  tenantPath: string;
  api: Api;
}

export const SessionContext = createContext<Session | undefined>(undefined);

export function useSession(): Session {
  const session = use(SessionContext);
  if (!session) throw new Error("useSession needs somebody to be signed in");
  return session;
}

/** The JSON at `path`, or nothing while it is null. `refreshInterval` keeps it live. */
export function useApi<T>(
  path: string | null,
  options?: SWRConfiguration<T, CountersignError>,
): SWRResponse<T, CountersignError> {
  return useSWR<T, CountersignError>(path, useSession().api.get<T>, options);
}
