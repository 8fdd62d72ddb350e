import type { ReactNode } from "react";
import { LIMITS } from "../../core/protocol/limits.ts";

interface TenantPickerProps {
  tenantId: string;
  onPick(tenantId: string): void;
}

/** A field and not a list, since a tenant exists as soon as a token names it. */
export function TenantPicker({ tenantId, onPick }: TenantPickerProps): ReactNode {
  function pick(form: FormData): void {
    const typed = String(form.get("tenant")).trim();
    if (typed) onPick(typed);
  }

  return (
    <form className="tenant-picker" action={pick}>
      <label htmlFor="tenant-in-view">Tenant</label>
      <input
        id="tenant-in-view"
        name="tenant"
        defaultValue={tenantId}
        maxLength={LIMITS.idLength}
        required
        autoCapitalize="none"
        spellCheck={false}
      />
      <button type="submit">View</button>
    </form>
  );
}
