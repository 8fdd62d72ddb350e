import type { Membership } from "../db/memberships.ts";

export interface MemberEdit {
  editorId: string;
  /** The editor's roles, with those that they inherit. */
  editorRoles: readonly string[];
  memberId: string;
  before: Membership | undefined;
  /** Null removes the membership. */
  requested: Membership | null;
}

/** Why a user who has `write` on `member` still may not do this, if so: nobody gains more than they had. */
export function objectionTo(edit: MemberEdit): string | undefined {
  const { editorId, editorRoles, memberId, before, requested } = edit;
  if (editorId === memberId) return "nobody may change their own membership";
  if (requested?.attributes) return "only ADMIN_TOKEN may set a member's attributes";
  // Removing the member and adding them again would shed an attribute that restricts them.
  if (!requested && Object.keys(before?.attributes ?? {}).length > 0) {
    return "only ADMIN_TOKEN may remove a member who has attributes; set their roles to [] instead";
  }
  const had = new Set(before?.roles);
  const gets = new Set(requested?.roles);
  const unheld = [...had, ...gets].find(
    (role) => had.has(role) !== gets.has(role) && !editorRoles.includes(role),
  );
  if (unheld === undefined) return undefined;
  return `only somebody who holds the role "${unheld}" may ${had.has(unheld) ? "remove" : "grant"} it`;
}
