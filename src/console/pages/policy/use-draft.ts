import { useState } from "react";
import { LIMITS } from "../../../core/protocol/limits.ts";
import { useSession } from "../../session.ts";
import type { DocumentVersion } from "./documents.ts";

export interface PolicyDraft {
  /** The version from which the editing began. */
  base: DocumentVersion;
  text: string;
}

/** Kept in the tab, so that it outlives a visit to another page, a reload and a new sign-in. */
export function useDraft(): [PolicyDraft | undefined, (draft: PolicyDraft | undefined) => void] {
  const { me, tenantId } = useSession();
  const key = `countersign.draft.${JSON.stringify([tenantId, me.kind === "user" && me.principalId])}`;
  const [draft, setDraft] = useState<PolicyDraft | undefined>(
    () => JSON.parse(sessionStorage.getItem(key) ?? "null") ?? undefined,
  );

  function keep(next: PolicyDraft | undefined): void {
    setDraft(next);
    if (!next) sessionStorage.removeItem(key);
    // A paste far past what can be published must not fill the storage that holds the token.
    else if (next.text.length <= 4 * LIMITS.tenantPolicyBytes) {
      sessionStorage.setItem(key, JSON.stringify(next));
    }
  }

  return [draft, keep];
}
