import { THREAD_HEADER } from "../../../src/core/protocol/runs.ts";
import type { Operation, Reply } from "./operation.ts";
import { json, record } from "./parts.ts";

const BASE = "v1/agents/{agent}";
const HEADERS = {
  "x-api-key": "The token, in place of `Authorization`.",
  [THREAD_HEADER]: "Names the conversation of a key for programs.",
};

const AS_VENDOR: Reply = ["As the vendor's API has it.", { mediaType: "*/*", schema: json }];

function proxied(route: Operation["route"], id: string, summary: string): Operation {
  return {
    ...{ route, id, summary, tokens: ["run", "program"], headers: HEADERS },
    ...(route.startsWith("POST") && { body: record }),
    replies: { 200: AS_VENDOR },
    error: AS_VENDOR,
  };
}

export const MODEL_PROXY: Operation[] = [
  proxied(
    `POST /${BASE}/openai/chat/completions`,
    "createChatCompletion",
    "OpenAI's Chat Completions",
  ),
  proxied(`POST /${BASE}/openai/responses`, "createResponse", "OpenAI's Responses"),
  {
    route: `GET /${BASE}/openai/responses`,
    id: "openResponsesSocket",
    summary: "Tells a client that Responses is not served over a WebSocket",
    tokens: [],
    replies: { 426: ["Always.", record] },
  },
  proxied(`GET /${BASE}/openai/models`, "listOpenAiModels", "The provider's models"),
  proxied(`POST /${BASE}/anthropic/v1/messages`, "createMessage", "Anthropic's Messages"),
  proxied(
    `POST /${BASE}/anthropic/v1/messages/count_tokens`,
    "countMessageTokens",
    "Count the tokens of what the provider would be sent",
  ),
  proxied(`GET /${BASE}/anthropic/v1/models`, "listAnthropicModels", "The provider's models"),
];
