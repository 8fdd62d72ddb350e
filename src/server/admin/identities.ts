/**
 * A person links their own Slack account. They name it while signed in, and a code is sent to it.
 * The code works only for the principal who asked for it, so one that is passed on links nobody.
 */
import { CountersignError } from "../../core/protocol/errors.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import { type ChannelLink, identityIn } from "../../core/protocol/membership.ts";
import { requireChannel, requireServed } from "../channels/channels.ts";
import { callSlack } from "../channels/slack/api.ts";
import { renderRemark } from "../channels/slack/message.ts";
import { randomId } from "../clock.ts";
import { memberSubject, readMembership } from "../db/memberships.ts";
import { currentBundle } from "../db/policy-cache.ts";
import type { Env } from "../settings/settings.ts";
import { tenantOf } from "../tenant/client.ts";
import { commitChange } from "./change.ts";
import { proposeMembership } from "./change-member.ts";

const CODE = { digits: 8, lastsMs: 600_000, everyMs: 10_000 };

export async function listLinks(env: Env, identity: Identity): Promise<ChannelLink[]> {
  const { tenantId, principalId } = identity;
  const { channels } = await currentBundle(env);
  const membership = await readMembership(env.DB, memberSubject(tenantId, principalId));
  return [...channels]
    .filter(([, { tenants }]) => tenants.includes(tenantId))
    .map(([channel, { type }]) => ({
      channel,
      type,
      user: identityIn(membership?.content ?? {}, channel),
    }));
}

export async function sendLinkCode(
  env: Env,
  { tenantId, principalId }: Identity,
  name: string,
  user: string,
): Promise<void> {
  const channel = requireChannel(await currentBundle(env), name, "slack");
  requireServed(channel, tenantId);
  const tenant = tenantOf(env, tenantId);
  if (!(await tenant.once((it) => it.spendOnce(`sent ${principalId}`, CODE.everyMs)))) {
    const message = `you asked for a code a moment ago; try again in ${CODE.everyMs / 1000} s`;
    throw new CountersignError("rate_limited", message);
  }
  const code = BigInt(`0x${randomId()}`).toString().slice(-CODE.digits);
  await tenant.retrying((it) =>
    it.issueCode(codeName(principalId, name), code, user, CODE.lastsMs),
  );
  const text = `Your Countersign code is ${code}. It links this Slack account to ${JSON.stringify(principalId)} in ${JSON.stringify(tenantId)}, and expires in 10 minutes. Enter it only in a console where you yourself have just asked for it, and give it to nobody.`;
  const quiet = { mrkdwn: false, unfurl_links: false, unfurl_media: false };
  await callSlack(env, channel, "chat.postMessage", {
    channel: user,
    ...renderRemark(text),
    ...quiet,
  });
}

export async function link(
  env: Env,
  identity: Identity,
  name: string,
  code: string,
): Promise<number> {
  const { tenantId, principalId } = identity;
  requireServed(requireChannel(await currentBundle(env), name, "slack"), tenantId);
  const user = await tenantOf(env, tenantId).once((it) =>
    it.redeemCode(codeName(principalId, name), code.trim()),
  );
  if (user !== undefined) return setIdentity(env, identity, name, user);
  throw new CountersignError("forbidden", "this code is wrong, used or expired; ask for a new one");
}

/** Without `user` it unlinks. */
export function setIdentity(
  env: Env,
  { tenantId, principalId }: Identity,
  channel: string,
  user?: string,
): Promise<number> {
  const member = memberSubject(tenantId, principalId);
  return commitChange(env, member, {}, () =>
    proposeMembership(env, member, principalId, (before = { roles: [] }) => {
      if (user === undefined && identityIn(before, channel) === undefined) {
        throw new CountersignError("not_found", `you have no identity in the channel "${channel}"`);
      }
      const others = Object.entries(before.identities ?? {}).filter(([name]) => name !== channel);
      const linked = user === undefined ? others : [...others, [channel, user]];
      return { ...before, identities: Object.fromEntries(linked) };
    }),
  );
}

function codeName(principalId: string, channel: string): string {
  return `code ${channel} ${principalId}`;
}
