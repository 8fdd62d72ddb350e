import { callObject, type Reply } from "../durable/rpc.ts";
import type { Env } from "../settings/env.ts";
import type { Tenant } from "./tenant.ts";

/** `retry` is for what is harmless to do twice. */
export function callTenant<T>(
  env: Env,
  tenantId: string,
  invoke: (tenant: Tenant) => Promise<Reply<T>>,
  options?: { retry: boolean },
): Promise<T> {
  return callObject(env.TENANTS, tenantId, invoke, options);
}
