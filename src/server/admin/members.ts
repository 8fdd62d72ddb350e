import canonicalize from "canonicalize";
import { auditEvent } from "../../core/audit/event.ts";
import { principalOf } from "../../core/policy/compile.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import { systemClock } from "../clock.ts";
import { conversationOf } from "../conversation/client.ts";
import type { Subject } from "../db/documents.ts";
import {
  listMembers,
  type Member,
  type Membership,
  memberSubject,
  readMembership,
} from "../db/memberships.ts";
import { loadPolicyContext, PolicyCache } from "../db/policy-cache.ts";
import type { Page, PageRequest } from "../db/query.ts";
import type { Env } from "../settings/settings.ts";
import { authorize, recordEvents, refuse, tenantOf } from "../tenant/client.ts";
import { type Actor, allowsOutright, resourceOf } from "./actor.ts";
import {
  authorizeWrite,
  type ChangeOptions,
  commitChange,
  type Proposal,
  unchangedSince,
} from "./change.ts";

export async function readMembers(
  env: Env,
  actor: Actor,
  tenantId: string,
  request: PageRequest,
): Promise<Page<Member>> {
  if (actor.kind === "administrator") return listMembers(env.DB, tenantId, request);
  const policyContext = await loadPolicyContext(env, actor.identity);
  await authorize(env, policyContext, "read", { type: "member", tenantId });

  // A condition can allow the list and still keep one member from this reader.
  const { items, next } = await listMembers(env.DB, tenantId, request);
  const readable = items.filter(({ principalId }) =>
    allowsOutright(policyContext, "read", memberSubject(tenantId, principalId)),
  );
  return { items: readable, next };
}

/** Sets a membership, or with null removes it. Gives the new version. */
export function changeMember(
  env: Env,
  actor: Actor,
  member: Subject,
  requested: Membership | null,
  options: ChangeOptions = {},
): Promise<number> {
  return commitChange(env, member, options, async () =>
    actor.kind === "administrator"
      ? { ...describe(requested), authorId: null, preconditions: [] }
      : proposeAsUser(env, actor.identity, member, requested, options),
  );
}

async function proposeAsUser(
  env: Env,
  identity: Identity,
  member: Subject,
  requested: Membership | null,
  { restores }: ChangeOptions,
): Promise<Proposal> {
  const { policyContext, preconditions } = await authorizeWrite(env, identity, member);
  const { policy, context } = policyContext;
  const before = (await readMembership(env.DB, member, policy.version))?.content;
  const reason = objectionTo({
    editorId: context.principalId,
    editorRoles: principalOf(policy, context).roles,
    memberId: member.id,
    before,
    requested: requested && restores !== undefined ? editFrom(before, requested) : requested,
  });
  if (reason) {
    await refuse(env, {
      who: context,
      action: "write",
      resource: member,
      policyVersion: policy.version,
      denial: { code: "no_permission", reason },
    });
  }
  return {
    ...describe(requested && { roles: requested.roles, attributes: before?.attributes }),
    authorId: context.principalId,
    preconditions: [...preconditions, ...unchangedSince(policy.version, [member])],
  };
}

/** The request that would restore an old version. It has attributes only if they differ. */
function editFrom(before: Membership | undefined, old: Membership): Membership {
  const { roles, attributes = {} } = old;
  const same = canonicalize(attributes) === canonicalize(before?.attributes ?? {});
  return same ? { roles } : { roles, attributes };
}

function describe(membership: Membership | null): Pick<Proposal, "content" | "summary"> {
  if (!membership) return { content: null, summary: "removed the membership" };
  return {
    content: { json: JSON.stringify(membership) },
    summary: `set the roles to ${JSON.stringify(membership.roles)}`,
  };
}

export interface MemberEdit {
  editorId: string;
  /** The editor's roles, with those that they inherit. */
  editorRoles: readonly string[];
  memberId: string;
  before: Membership | undefined;
  /** Null removes the membership. */
  requested: Membership | null;
}

/** Why a user with `write` on `member` may not make this change: nobody may grant more than they hold. */
function objectionTo(edit: MemberEdit): string | undefined {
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

const BATCH = 100;

/** Deletes a principal's conversations, a batch at a time. Their audit events stay. */
export async function eraseConversations(
  env: Env,
  actor: Actor,
  member: Subject,
): Promise<{ erased: number; more: boolean }> {
  const { tenantId, id: principalId } = member;
  if (actor.kind === "user") {
    const policyContext = await loadPolicyContext(env, actor.identity, { fresh: true });
    await authorize(env, policyContext, "write", resourceOf(member));
  }
  const found = await tenantOf(env, tenantId).once((it) =>
    it.conversationsOf(principalId, BATCH + 1),
  );
  const batch = found.slice(0, BATCH);

  const { latest } = await PolicyCache.of(env.DB).head();
  const by = actor.kind === "user" ? actor.identity.principalId : "ADMIN_TOKEN";
  const subject = {
    who: { tenantId, principalId: by },
    action: "erase",
    resource: { type: "member", id: principalId },
    policyVersion: latest.version,
  };
  const note = { kind: "allowed_write", code: "destructive" } as const;
  await recordEvents(env, [auditEvent(systemClock(), subject, note)]);
  await Promise.all(
    batch.map((conversationId) =>
      conversationOf(env, { conversationId }).retrying((it) => it.erase()),
    ),
  );
  return { erased: batch.length, more: found.length > BATCH };
}
