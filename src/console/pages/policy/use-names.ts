import type { SWRResponse } from "swr";
import type { BundleNames } from "../../../core/bundle/names.ts";
import type { CountersignError } from "../../../core/protocol/errors.ts";
import { useSession } from "../../session.ts";
import { useApi } from "../../use-api.ts";

/** Requested only if the user may read the policy, since a refusal would go into the audit log. */
export function useNames(): SWRResponse<BundleNames & { policyVersion: number }, CountersignError> {
  const { me, tenantPath } = useSession();
  return useApi(me.may.readPolicy ? `${tenantPath}/policy/names` : null);
}
