import canonicalize from "canonicalize";
import { decide } from "../../core/policy/decide.ts";
import { principalOf } from "../../core/policy/principal.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import { loadPolicyContext } from "../auth/policy-context.ts";
import type { Subject } from "../db/documents.ts";
import {
  listMembers,
  type Member,
  type Membership,
  memberSubject,
  readMembership,
} from "../db/memberships.ts";
import type { Page, PageRequest } from "../db/page.ts";
import type { Env } from "../settings/env.ts";
import { authorize, refuse } from "../tenant/authorize.ts";
import type { Actor } from "./actor.ts";
import {
  authorizeWrite,
  type ChangeOptions,
  commitChange,
  type Proposal,
  unchangedSince,
} from "./change.ts";
import { objectionTo } from "./member-rules.ts";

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
  const now = Date.now();
  const { items, next } = await listMembers(env.DB, tenantId, request);
  const readable = items.filter(({ principalId }) => {
    const asked = { action: "read", resource: memberSubject(tenantId, principalId), now };
    const { allow, obligations } = decide(policyContext.policy, policyContext.context, asked);
    return allow && obligations.length === 0;
  });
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
      ? { ...describe(requested), authorId: null, grounds: [] }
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
  const { policyContext, grounds } = await authorizeWrite(env, identity, member);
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
    grounds: [...grounds, ...unchangedSince(policy.version, [member])],
  };
}

/** What one would have to send to bring an old version back: attributes too, if they differ. */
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
