/**
 * A stand-in for Slack. It refuses what Slack's documented limits refuse, in Slack's own way. The
 * long tests compile what it was sent against Slack's types.
 */
import { createHmac, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { close, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { readReply, send } from "./request.ts";

export type Slack = Awaited<ReturnType<typeof startSlack>>;

export const nodesIn = (value) =>
  typeof value === "object" && value !== null
    ? [value, ...Object.values(value).flatMap(nodesIn)]
    : [];

/** What a reader sees of a message. */
export const textOf = ({ blocks }) =>
  nodesIn(blocks)
    .map(({ text, url }) => (typeof text === "string" ? text : (url ?? "")))
    .join("");

export const buttonsOf = ({ blocks }) => nodesIn(blocks).filter(({ type }) => type === "button");

function findViolation({ text = "", blocks = [] }) {
  if (text.length > 4000) return "msg_too_long";
  if (JSON.stringify(blocks).length > 13_000) return "msg_blocks_too_long";
  const ids = blocks.flatMap(({ block_id }) => block_id ?? []);
  const isValid = (node) =>
    (typeof node.text !== "string" || (node.text.length > 0 && node.text.length <= 3000)) &&
    (node.type !== "button" || (node.text.text.length <= 75 && node.value.length <= 2000)) &&
    (node.type !== "actions" || node.elements.length <= 25) &&
    (node.max_length ?? 0) <= 3000 &&
    `${node.action_id}${node.block_id}`.length <= 255;
  const areValid = blocks.length <= 50 && new Set(ids).size === ids.length;
  return areValid && nodesIn(blocks).every(isValid) ? undefined : "invalid_blocks";
}

export async function startSlack() {
  const [botToken, signingSecret] = [`xoxb-${randomUUID()}`, randomUUID()];
  const slack = {
    requests: [],
    messages: [],
    ephemerals: [],
    scopes: "chat:write,channels:read",
    /** Return `{status, headers, body}` to fail a request, or "hang". */
    fail: (_method, _parameters) => undefined,
  };

  const METHODS = {
    "auth.test": () => ({ team: "Demo" }),
    "conversations.info": ({ channel }) =>
      channel.startsWith("C")
        ? { channel: { id: channel, is_member: channel !== "CELSEWHERE" } }
        : { error: "channel_not_found" },
    "chat.postMessage"(parameters) {
      const { channel: to } = parameters;
      if (!/^[CDU]/.test(to)) return { error: "channel_not_found" };
      const [channel, ts] = [to.replace(/^U/, "D"), `1700000000.${slack.messages.length}`];
      slack.messages.push({ ...parameters, to, channel, ts });
      return { channel, ts };
    },
    "chat.update"(parameters) {
      const { channel, ts } = parameters;
      const message = slack.messages.find((it) => it.channel === channel && it.ts === ts);
      return message ? Object.assign(message, parameters) : { error: "message_not_found" };
    },
    "chat.postEphemeral": (parameters) => ({ message_ts: `${slack.ephemerals.push(parameters)}` }),
  };

  const server = createServer(async (request, response) => {
    const body = await text(request).catch(() => "");
    const method = request.url.slice(1);
    const isJson = request.headers["content-type"]?.startsWith("application/json");
    const parameters = isJson ? JSON.parse(body) : Object.fromEntries(new URLSearchParams(body));
    slack.requests.push({ method, parameters, at: Date.now() });
    const failure = slack.fail(method, parameters);
    if (failure === "hang") return;
    const isAuthorized = request.headers.authorization === `Bearer ${botToken}`;
    const error = isAuthorized ? findViolation(parameters) : "invalid_auth";
    const result = failure ? { ...failure.body } : error ? { error } : METHODS[method](parameters);
    const headers = { "Content-Type": "application/json", "X-OAuth-Scopes": slack.scopes };
    response.writeHead(failure?.status ?? 200, { ...headers, ...failure?.headers });
    response.end(JSON.stringify({ ok: !failure && !result.error, ...result }));
  });
  const url = loopbackUrl(await listen(server));

  function sign(body, { secret = signingSecret, at = Date.now() } = {}) {
    const timestamp = String(Math.floor(at / 1000));
    const mac = createHmac("sha256", secret).update(`v0:${timestamp}:${body}`).digest("hex");
    const headers = { "X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": `v0=${mac}` };
    return { body, headers: { ...headers, "Content-Type": "application/x-www-form-urlencoded" } };
  }

  /** The request that Slack sends when `user` clicks a button of this message. */
  function interaction(message, label, user, { note = null, ...signing } = {}) {
    const button = buttonsOf(message).find(({ text }) => text.text === label);
    const payload = {
      type: "block_actions",
      user: { id: user, team_id: "T1" },
      channel: { id: message.channel },
      trigger_id: randomUUID(),
      state: { values: { note: { note: { type: "plain_text_input", value: note } } } },
      actions: [{ ...button, block_id: "answer" }],
    };
    return sign(String(new URLSearchParams({ payload: JSON.stringify(payload) })), signing);
  }

  const deliver = async (gateway, request, name = "slack") =>
    readReply(await send("POST", `${gateway.url}/v1/channels/${name}/slack`, request));

  return Object.assign(slack, {
    url,
    botToken,
    interaction,
    deliver,
    vars: { BACKEND_SLACK_TOKEN: botToken, BACKEND_SLACK_SIGNING: signingSecret },
    /** An entry of the bundle's `channels`. */
    settings: (tenants, more = {}) => ({
      ...{ type: "slack", tenants, apiUrl: url, ...more },
      botToken: { secret: "BACKEND_SLACK_TOKEN" },
      signingSecret: { secret: "BACKEND_SLACK_SIGNING" },
    }),
    click: (gateway, ...click) => deliver(gateway, interaction(...click)),
    /** The messages about one request. */
    about: (id) => slack.messages.filter((it) => JSON.stringify(it.blocks).includes(id)),
    codeSentTo: (user) =>
      textOf(slack.messages.findLast(({ to }) => to === user)).match(/\d{8}/)[0],
    stop: () => close(server),
  });
}
