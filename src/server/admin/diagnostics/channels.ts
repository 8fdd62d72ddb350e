import type { Bundle, Channel, SlackChannel } from "../../../core/policy/spec.ts";
import { type DiagnosticResult, putSecret, resultsOf } from "../../../core/protocol/diagnostics.ts";
import { toErrorBody } from "../../../core/protocol/errors.ts";
import { findSharedSecret } from "../../channels/channels.ts";
import { callSlack, SlackError } from "../../channels/slack/api.ts";
import type { Env } from "../../settings/settings.ts";
import { probeEach } from "./network.ts";

const CHECK = resultsOf("channels");

/** It posts nothing. The signing secret cannot be checked until Slack sends a click. */
export function checkChannels(env: Env, bundle: Bundle): Promise<DiagnosticResult[]> {
  return probeEach("channels", Object.entries(bundle.channels ?? {}), ([name, channel]) =>
    checkChannel(env, bundle, name, channel).catch((error: unknown) =>
      CHECK.skipped(`channels.${name}: ${toErrorBody(error).message}`),
    ),
  );
}

async function checkChannel(
  env: Env,
  bundle: Bundle,
  name: string,
  channel: Channel,
): Promise<DiagnosticResult> {
  const what = `channels.${name}`;
  const { secret } = channel.type === "bot" ? channel.key : channel.signingSecret;
  const shared = findSharedSecret(env, bundle, secret);
  if (shared) {
    const message = `${what} takes no answers, since ${secret} has the value of ${shared}, which an agent holds`;
    return CHECK.failed(message, putSecret(secret));
  }
  if (channel.type === "slack") return checkSlack(env, what, channel);
  return bundle.webhook
    ? CHECK.ok(`${what} has a key of its own`)
    : CHECK.warning(`${what} is told of no request`, "add a webhook, with details: true");
}

async function checkSlack(
  env: Env,
  what: string,
  channel: SlackChannel,
): Promise<DiagnosticResult> {
  const ask = (
    method: string,
    parameters = {},
  ): Promise<SlackError | Awaited<ReturnType<typeof callSlack>>> =>
    callSlack(env, channel, method, new URLSearchParams(parameters)).catch((error: unknown) => {
      if (error instanceof SlackError) return error;
      throw error;
    });

  const auth = await ask("auth.test");
  if (auth instanceof SlackError) {
    const repair = auth.busyUntil
      ? `try again, and check ${what}.apiUrl`
      : `copy the app's Bot User OAuth Token, and ${putSecret(channel.botToken.secret)}`;
    return CHECK.failed(`${what}: ${auth.message}`, repair);
  }
  const scopes = auth.headers.get("X-OAuth-Scopes")?.split(/, ?/);
  if (scopes && !scopes.includes("chat:write")) {
    const repair = "add it under OAuth & Permissions, and install the app again";
    return CHECK.failed(`${what}: the bot token lacks the scope chat:write`, repair);
  }
  if (channel.channel === undefined) return CHECK.ok(`${what} can send direct messages`);

  const info = await ask("conversations.info", { channel: channel.channel });
  if (info instanceof SlackError && info.slackCode !== "channel_not_found") {
    const message = `${what}: could not check that the app is in ${channel.channel} (${info.slackCode})`;
    return CHECK.warning(message, "give the app the scopes channels:read and groups:read");
  }
  if (!(info instanceof SlackError) && Object(info.reply.channel).is_member === true) {
    return CHECK.ok(`${what} can post in ${channel.channel}`);
  }
  const repair = `invite the app to that channel, and give ${what}.channel as an id, such as C012AB3CDE`;
  return CHECK.failed(`${what}: the app is not in the channel ${channel.channel}`, repair);
}
