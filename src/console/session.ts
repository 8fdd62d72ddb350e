import { createContext, use } from "react";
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
