/** Takes an answer that names no conversation: from the inbox, or from a channel. */
import { principalOf } from "../../core/policy/compile.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { AnswerBody } from "../../core/protocol/frames.ts";
import { type Identity, identityWithoutToken } from "../../core/protocol/identity.ts";
import { type Answerer, NO_SUCH_REQUEST } from "../../core/runs/answer.ts";
import { type ChannelUser, readLink } from "../db/memberships.ts";
import { currentBundle, loadPolicyContext } from "../db/policy-cache.ts";
import type { Env } from "../settings/settings.ts";
import { tenantOf } from "../tenant/client.ts";
import { admit } from "./admit.ts";
import { conversationOf } from "./client.ts";

/** An approver must hold the role as they answer, so a cached membership will not do. */
export async function answererOf(env: Env, identity: Identity, via?: string): Promise<Answerer> {
  const { policy, context } = await loadPolicyContext(env, identity, { fresh: true });
  const { principalId, claimedRoles } = identity;
  return { principalId, claimedRoles, via, roles: principalOf(policy, context).roles };
}

/** The principal who has linked this account, with the roles of their membership. */
export async function findLinked(env: Env, account: ChannelUser): Promise<Identity | undefined> {
  const link = await readLink(env.DB, account);
  return link?.isCurrent ? identityWithoutToken(account.tenantId, link.principalId) : undefined;
}

export async function answerRequest(
  env: Env,
  identity: Identity,
  given: AnswerBody,
  via?: string,
): Promise<void> {
  const by = await answererOf(env, identity, via);
  const address = await tenantOf(env, identity.tenantId).retrying((it) =>
    it.findQuestion(given.authorizationId, by),
  );
  if (!address) throw new CountersignError("not_found", NO_SUCH_REQUEST);
  const conversation = conversationOf(env, address);
  const isOwnApproval = given.allow && address.principalId === by.principalId;
  // Nobody opens a conversation with a router, so there is no such right to lose.
  if (
    isOwnApproval &&
    (await currentBundle(env)).agents.get(address.agent)?.type !== "mcp-router"
  ) {
    // A channel shows no token, so the requester has the roles that their conversation last saw.
    const known =
      via === undefined ? undefined : await conversation.retrying((it) => it.requester());
    // A token may be another application's, with other claims, so the conversation keeps its own.
    await admit(env, known ?? identity, address.agent);
  }
  await conversation.once((it) => it.answer(given, by));
}
