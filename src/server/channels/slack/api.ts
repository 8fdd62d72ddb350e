/** Slack's Web API, and the signature on the requests that Slack sends. */
import type { CompiledBundle } from "../../../core/policy/compile.ts";
import type { SlackChannel } from "../../../core/policy/spec.ts";
import { CountersignError } from "../../../core/protocol/errors.ts";
import { isJsonObject, type JsonObject } from "../../../core/protocol/json.ts";
import { secretMatches } from "../../auth/tokens.ts";
import { retryAfterOf, sendRequest } from "../../outbound.ts";
import { backendSecret, type Env, rotatingSecrets } from "../../settings/settings.ts";
import { hmacSha256 } from "../hmac.ts";
import { consoleLink } from "../recipients.ts";

const API_URL = "https://slack.com/api";
const TIMEOUT_MS = 10_000;
/** How long Slack is left alone after it has failed without saying when to come back. */
const DOWN_FOR_MS = 2000;
/** How far a request's timestamp may be from the clock. */
export const REPLAY_WINDOW_MS = 300_000;

export class SlackError extends CountersignError {
  /** Slack's name for the error, such as `channel_not_found`. */
  readonly slackCode: string;
  /** Set if Slack takes no request until then. Otherwise it refused this one. */
  readonly busyUntil: number | undefined;

  constructor(method: string, slackCode: string, busyUntil?: number) {
    super("backend_unavailable", `Slack's ${method} failed: ${slackCode}`);
    this.slackCode = slackCode;
    this.busyUntil = busyUntil;
  }
}

/** Slack answers most failures with 200 and `ok: false`. Either kind is thrown as a `SlackError`. */
export async function callSlack(
  env: Env,
  { apiUrl = API_URL, botToken }: SlackChannel,
  method: string,
  parameters: object,
): Promise<{ reply: JsonObject; headers: Headers }> {
  // Only the methods that write take JSON.
  const isForm = parameters instanceof URLSearchParams;
  const response = await sendRequest(`${apiUrl.replace(/\/+$/, "")}/${method}`, {
    method: "POST",
    headers: {
      Authorization: `Bearer ${backendSecret(env, botToken.secret)}`,
      ...(!isForm && { "Content-Type": "application/json; charset=utf-8" }),
    },
    body: isForm ? parameters : JSON.stringify(parameters),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => undefined);
  const reply: unknown = await response?.json().catch(() => undefined);
  const now = Date.now();
  if (!response) throw new SlackError(method, "no answer", now + DOWN_FOR_MS);
  const busyUntil = retryAfterOf(response, now);
  if (!response.ok || !isJsonObject(reply)) {
    throw new SlackError(method, `HTTP ${response.status}`, busyUntil ?? now + DOWN_FOR_MS);
  }
  if (reply.ok === true) return { reply, headers: response.headers };
  throw new SlackError(method, /^\w{1,64}/.exec(String(reply.error))?.[0] ?? "", busyUntil);
}

/** Returns the request's signature, by which a replay within the window is recognized. */
export async function verifySlackRequest(
  env: Env,
  { signingSecret }: SlackChannel,
  headers: Headers,
  body: string,
): Promise<string> {
  const timestamp = headers.get("X-Slack-Request-Timestamp") ?? "";
  const signature = headers.get("X-Slack-Signature") ?? "";
  const isRecent = Math.abs(Date.now() - Number(timestamp) * 1000) <= REPLAY_WINDOW_MS;
  if (!isRecent) {
    const message = "X-Slack-Request-Timestamp must be within five minutes of the gateway's clock";
    throw new CountersignError("unauthorized", message);
  }
  for (const secret of rotatingSecrets(env, signingSecret.secret)) {
    const mac = await hmacSha256(new TextEncoder().encode(secret), `v0:${timestamp}:${body}`);
    if (await secretMatches(signature, `v0=${mac.toHex()}`)) return signature;
  }
  const message = `X-Slack-Signature does not match; ${signingSecret.secret} must be the app's signing secret`;
  throw new CountersignError("unauthorized", message);
}

export function linkFromSlack(
  { webhook }: CompiledBundle,
  channel: SlackChannel,
  origin: string,
  route: string,
): string {
  return consoleLink(channel.consoleUrl ?? webhook?.consoleUrl, origin, route);
}
