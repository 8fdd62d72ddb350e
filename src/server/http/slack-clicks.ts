/** A click on Allow or Deny in Slack, once its signature has been checked. */
import * as z from "zod";
import type { CompiledBundle } from "../../core/policy/compile.ts";
import type { SlackChannel } from "../../core/policy/spec.ts";
import { CountersignError, toErrorBody } from "../../core/protocol/errors.ts";
import { parseJson } from "../../core/protocol/json.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { idSchema, parseWith } from "../../core/protocol/parse.ts";
import { prefixOf } from "../../core/protocol/text.ts";
import { spendRequest } from "../auth/rate-limit.ts";
import { callSlack, linkFromSlack, REPLAY_WINDOW_MS } from "../channels/slack/api.ts";
import { ACTIONS, exactTextOf, renderRemark } from "../channels/slack/message.ts";
import { answererOf, answerRequest, findLinked } from "../conversation/answer.ts";
import { logFailure } from "../log.ts";
import type { Env } from "../settings/settings.ts";
import { tenantOf } from "../tenant/client.ts";

const noteField = z.object({ value: z.string().nullish() });

const blockActions = z.object({
  user: z.object({ id: idSchema }),
  channel: z.object({ id: idSchema }).optional(),
  actions: z.array(z.object({ action_id: z.string(), value: z.string().optional() })),
  state: z
    .object({ values: z.object({ note: z.object({ note: noteField }).optional() }) })
    .optional(),
});

const buttonValue = z.tuple([idSchema, idSchema]);

export interface Click {
  tenantId: string;
  authorizationId: string;
  user: string;
  /** The Slack conversation that the message is in. */
  place: string;
  allow: boolean;
  note?: string;
}

/** Undefined for whatever else Slack sends, such as its check of the certificate. */
export function readClick(body: string): Click | undefined {
  const payload = parseJson(
    new URLSearchParams(body).get("payload") ?? "null",
    "the payload",
    "quote",
  );
  if (Object(payload).type !== "block_actions") return undefined;
  const { user, channel = user, actions, state } = parseWith(blockActions, payload, "the payload");
  const { action_id: action, value = "" } = actions[0] ?? {};
  if (action !== ACTIONS.allow && action !== ACTIONS.deny) return undefined;
  const what = "the button's value";
  const [tenantId, authorizationId] = parseWith(buttonValue, parseJson(value, what), what);
  const allow = action === ACTIONS.allow;
  const typed = allow ? "" : (state?.values.note?.note.value ?? "");
  const note = prefixOf(typed.trim(), LIMITS.noteLength) || undefined;
  return { tenantId, authorizationId, user: user.id, place: channel.id, allow, note };
}

interface SlackRequestContext {
  bundle: CompiledBundle;
  name: string;
  channel: SlackChannel;
  origin: string;
  signature: string;
}

/** Never rejects. If the answer is not taken, only the person who clicked is told why. */
export async function takeClick(
  env: Env,
  context: SlackRequestContext,
  click: Click,
): Promise<void> {
  const { bundle, channel, origin } = context;
  const request = `/inbox/${click.authorizationId}`;
  const refusal = await answer(env, context, click).catch((error: unknown): Refusal => {
    if (!(error instanceof CountersignError)) logFailure("slack_failed", error);
    const { code, message } = toErrorBody(error);
    const lead =
      code === "unavailable" ? "Could not confirm your answer" : "Your answer was not taken";
    return { text: `${lead}: ${message}.`, route: request };
  });
  if (!refusal) return;
  const remark = renderRemark(refusal.text, linkFromSlack(bundle, channel, origin, refusal.route));
  const parameters = { channel: click.place, user: click.user, ...remark };
  await callSlack(env, channel, "chat.postEphemeral", parameters).catch((error: unknown) =>
    logFailure("slack_failed", error),
  );
}

interface Refusal {
  text: string;
  /** The page of the console to send them to. */
  route: string;
}

async function answer(
  env: Env,
  { name, signature }: SlackRequestContext,
  { tenantId, authorizationId, user, allow, note }: Click,
): Promise<Refusal | undefined> {
  const tenant = tenantOf(env, tenantId);
  // A timestamp may be ahead of the clock as well as behind it.
  if (!(await tenant.once((it) => it.spendOnce(signature, 2 * REPLAY_WINDOW_MS)))) return undefined;
  const identity = await findLinked(env, { tenantId, channel: name, user });
  if (!identity) {
    // The link carries no id or code, so forwarding it cannot link anybody's account.
    const text = `Your answer was not taken, because this Slack account is not linked. To link it, sign in to the console and enter your member ID, ${user}:`;
    return { text, route: "/account" };
  }
  spendRequest(env, "user", identity);
  if (allow) {
    const reader = await answererOf(env, identity);
    const request = await tenant.retrying((it) => it.readQuestion(authorizationId, reader));
    if (!exactTextOf(request)) {
      throw new CountersignError("forbidden", "Slack cannot show these arguments exactly");
    }
  }
  await answerRequest(env, identity, { authorizationId, allow, note }, name);
  return undefined;
}
