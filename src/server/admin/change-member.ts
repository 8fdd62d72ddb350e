import canonicalize from "canonicalize";
import { type PolicyContext, principalOf, rolesOf } from "../../core/policy/compile.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import { byteLength, isSameJson } from "../../core/protocol/json.ts";
import { formatBytes, LIMITS } from "../../core/protocol/limits.ts";
import { identityIn, type Membership } from "../../core/protocol/membership.ts";
import { readHead, type Subject } from "../db/documents.ts";
import { identitySubject, memberSubject, readLink, readMembership } from "../db/memberships.ts";
import type { Env } from "../settings/settings.ts";
import { refuse } from "../tenant/client.ts";
import type { Actor } from "./actor.ts";
import {
  authorizeWrite,
  type ChangeOptions,
  commitChange,
  type Proposal,
  unchangedSince,
} from "./change.ts";

/** Sets a membership, or with null removes it. Gives the new version. */
export function changeMember(
  env: Env,
  actor: Actor,
  member: Subject,
  requested: Membership | null,
  options: ChangeOptions = {},
): Promise<number> {
  const isRestore = options.restores !== undefined;
  return commitChange(env, member, options, async () => {
    if (actor.kind === "user")
      return proposeAsUser(env, actor.identity, member, requested, isRestore);
    return proposeMembership(env, member, null, (before) =>
      requested && !isRestore ? withKept(requested, before) : requested,
    );
  });
}

/** A program written before these two fields existed must not erase them. */
function withKept(requested: Membership, before: Membership | undefined): Membership {
  const { temporaryRoles = before?.temporaryRoles, identities = before?.identities } = requested;
  return { ...requested, temporaryRoles, identities };
}

/** The change to whatever `edit` makes of the present membership. */
export async function proposeMembership(
  env: Env,
  member: Subject,
  authorId: string | null,
  edit: (before: Membership | undefined) => Membership | null | Promise<Membership | null>,
): Promise<Proposal> {
  const { version } = (await readHead(env.DB)).latest;
  const before = (await readMembership(env.DB, member, version))?.content;
  const after = await edit(before);
  const preconditions = unchangedSince(version, [member]);
  if (!after) return { content: null, summary: "removed the membership", authorId, preconditions };

  const json = JSON.stringify(after);
  if (byteLength(json) > LIMITS.membershipBytes) {
    const limit = formatBytes(LIMITS.membershipBytes);
    throw new CountersignError("too_large", `the membership would pass the limit of ${limit}`);
  }
  const index: Proposal["index"] = [];
  for (const [channel, user] of Object.entries(after.identities ?? {})) {
    if (before && identityIn(before, channel) === user) continue;
    const account = { tenantId: member.tenantId, channel, user };
    const link = await readLink(env.DB, account, version);
    if (link?.isCurrent) {
      const message = `the user "${user}" of the channel "${channel}" is linked to another principal; unlink it there first`;
      throw new CountersignError("conflict", message);
    }
    // Whoever links it meanwhile writes this entry, so two principals cannot both succeed.
    preconditions.push(...unchangedSince(version, [identitySubject(account)]));
    index.push({ subject: identitySubject(account), json: JSON.stringify(member.id) });
  }
  return { content: { json }, index, summary: summarize(before, after), authorId, preconditions };
}

function summarize(before: Membership | undefined, after: Membership): string {
  const changed = (["temporaryRoles", "identities"] as const)
    .filter((key) => !isSame(before?.[key], after[key]))
    .map((key) => `, and ${key} to ${JSON.stringify(after[key] ?? null)}`);
  return `set the roles to ${JSON.stringify(after.roles)}${changed.join("")}`;
}

/** Absent is the same as empty. */
function isSame(one: object | undefined, other: object | undefined): boolean {
  return isSameJson({ ...one }, { ...other });
}

async function proposeAsUser(
  env: Env,
  identity: Identity,
  member: Subject,
  requested: Membership | null,
  isRestore: boolean,
): Promise<Proposal> {
  const { policyContext, preconditions } = await authorizeWrite(env, identity, member);
  const { policy, context } = policyContext;
  const editorRoles = await lastingRolesOf(env, identity, policyContext);
  const proposal = await proposeMembership(env, member, context.principalId, async (before) => {
    const edit =
      requested && (isRestore ? editFrom(before, requested) : withKept(requested, before));
    const editorId = context.principalId;
    const reason = objectionTo({ editorId, editorRoles, memberId: member.id, before, edit });
    if (!reason) return edit && { ...edit, attributes: before?.attributes };
    const denial = { code: "no_permission", reason } as const;
    const attempt = { who: context, action: "write", resource: member };
    return refuse(env, { ...attempt, policyVersion: policy.version, denial });
  });
  return { ...proposal, preconditions: [...preconditions, ...proposal.preconditions] };
}

/** Without temporary ones. Otherwise two stand-ins could grant each other the role for good. */
async function lastingRolesOf(
  env: Env,
  { tenantId, principalId, claimedRoles }: Identity,
  { policy, context }: PolicyContext,
): Promise<string[]> {
  const own = await readMembership(env.DB, memberSubject(tenantId, principalId), policy.version);
  const roleIds = rolesOf(policy.bundle, [...(own?.content.roles ?? []), ...claimedRoles]);
  return principalOf(policy, { ...context, roleIds }).roles;
}

/** The request that would restore an old version's roles. It has attributes only if they differ. */
function editFrom(before: Membership | undefined, old: Membership): Membership {
  const attributes = isSame(old.attributes, before?.attributes)
    ? undefined
    : (old.attributes ?? {});
  return { ...old, attributes, identities: before?.identities };
}

interface MemberEdit {
  editorId: string;
  /** The editor's roles, with those that they inherit. */
  editorRoles: readonly string[];
  memberId: string;
  before: Membership | undefined;
  /** Null removes the membership. */
  edit: Membership | null;
}

/** Why a user with `write` on `member` may not make this change: nobody may grant more than they hold. */
function objectionTo(change: MemberEdit): string | undefined {
  const { editorId, editorRoles, memberId, before, edit } = change;
  if (editorId === memberId) return "nobody may change their own membership";
  if (edit?.attributes) return "only ADMIN_TOKEN may set a member's attributes";
  // Otherwise an editor could link their own account to a colleague, and answer as both.
  if (edit && !isSame(edit.identities, before?.identities)) {
    return "only ADMIN_TOKEN, or that person, may set a member's identities";
  }
  // Removing the member and adding them again would shed an attribute that restricts them.
  if (!edit && Object.keys(before?.attributes ?? {}).length > 0) {
    return "only ADMIN_TOKEN may remove a member who has attributes; set their roles to [] instead";
  }
  const [had, gets] = [grantsIn(before), grantsIn(edit)];
  const unheld = [...had, ...gets].find(
    ([grant, role]) => had.has(grant) !== gets.has(grant) && !editorRoles.includes(role),
  );
  if (!unheld) return undefined;
  const [grant, role] = unheld;
  return `only somebody who holds the role "${role}" may ${had.has(grant) ? "remove" : "grant"} it`;
}

/** Each role that is in force, by a key that also says until when. */
function grantsIn(membership: Membership | null | undefined): Map<string, string> {
  const lasting = (membership?.roles ?? []).map((role) => ({ role }));
  const now = Date.now();
  const temporary = membership?.temporaryRoles?.filter(({ until }) => now < Date.parse(until));
  return new Map([...lasting, ...(temporary ?? [])].map((it) => [canonicalize(it) ?? "", it.role]));
}
