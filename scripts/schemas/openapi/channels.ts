import * as z from "zod";
import type { ChannelLink } from "../../../src/core/protocol/membership.ts";
import { botAnswerBody, linkBody, linkRequestBody } from "../../../src/core/protocol/requests.ts";
import type { Operation } from "./operation.ts";
import { changed, objectOf, text } from "./parts.ts";

const link = objectOf<ChannelLink>({
  channel: text,
  type: z.enum(["slack", "bot"]),
  user: text.optional(),
});

export const CHANNELS: Operation[] = [
  {
    route: "POST /v1/channels/{name}/approvals/{authorizationId}",
    id: "answerThroughBot",
    summary: "Allow or deny a call, as the principal who is linked to a bot's user",
    tokens: [],
    headers: { "Countersign-Backend-Key": "The channel's key." },
    body: botAnswerBody,
    replies: { 204: "The answer counts. A user who is linked to nobody gives 403." },
  },
  {
    route: "POST /v1/channels/{name}/slack",
    id: "takeSlackInteraction",
    summary: "The request URL of a Slack app's interactivity",
    tokens: [],
    headers: {
      "X-Slack-Request-Timestamp": "Within five minutes of the gateway's clock.",
      "X-Slack-Signature": "Made with the app's signing secret.",
    },
    body: { mediaType: "application/x-www-form-urlencoded", schema: text },
    replies: { 200: "Whoever clicked is told in Slack if their answer is not taken." },
  },
  {
    route: "GET /v1/me/identities",
    id: "listIdentities",
    summary: "List the channels of the caller's tenant, and their accounts there",
    tokens: ["user"],
    replies: { 200: ["One entry for each channel.", z.object({ identities: z.array(link) })] },
  },
  {
    route: "POST /v1/me/identities/{channel}/code",
    id: "sendLinkCode",
    summary: "Have a code sent to the caller's Slack account",
    tokens: ["user"],
    body: linkRequestBody,
    replies: { 204: "It works once, for this caller alone, within 10 minutes." },
  },
  {
    route: "PUT /v1/me/identities/{channel}",
    id: "linkIdentity",
    summary: "Link the account to which that code was sent",
    tokens: ["user"],
    body: linkBody,
    replies: { 200: ["The membership's new version.", changed] },
  },
  {
    route: "DELETE /v1/me/identities/{channel}",
    id: "unlinkIdentity",
    summary: "Unlink the caller's account",
    tokens: ["user"],
    replies: { 200: ["The membership's new version.", changed] },
  },
];
