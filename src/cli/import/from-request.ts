import type { ModelApi } from "../../core/model-proxy/apis/api.ts";
import { CHAT } from "../../core/model-proxy/apis/chat.ts";
import { MESSAGES } from "../../core/model-proxy/apis/messages.ts";
import { RESPONSES } from "../../core/model-proxy/apis/responses.ts";
import { toErrorBody } from "../../core/protocol/errors.ts";
import { isJsonObject, type JsonObject, objectOf, stringOf } from "../../core/protocol/json.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { objectsIn } from "../../core/protocol/transcript.ts";
import { CliError } from "../command.ts";
import { readSource } from "../files.ts";
import type { FoundTool, Source } from "./source.ts";

const TAKEN =
  "import takes a JavaScript or TypeScript module that exports AI SDK tools, an MCP server's URL, or a file with the JSON body of one request to OpenAI's Chat Completions or Responses or to Anthropic's Messages";

const PROVIDERS = {
  openai: { url: "https://api.openai.com/v1", key: { secret: "BACKEND_OPENAI_KEY" } },
  anthropic: { url: "https://api.anthropic.com", key: { secret: "BACKEND_ANTHROPIC_KEY" } },
};

export async function fromRequest(path: string): Promise<Source> {
  const { text } = await readSource(path, LIMITS.modelRequestBytes);
  const request = objectIn(text);
  const api = apiOf(request);
  const refuse = (fault: string): CliError =>
    new CliError("unsupported_file", `${path} ${fault}; ${TAKEN}`);
  if (!api) {
    const isOpenApi = /^\W*(openapi|swagger)\W*:/m.test(text) || "openapi" in request;
    throw refuse(
      isOpenApi ? "is an OpenAPI document, which names no tools" : "is not a model request",
    );
  }
  try {
    const provider = PROVIDERS[api.vendor];
    const tools = api.toolsOf(request).map(
      ({ name, description, inputSchema, runsAtProvider }): FoundTool => ({
        name,
        description: stringOf(description) || undefined,
        inputSchema: isJsonObject(inputSchema) ? inputSchema : undefined,
        runsAt: runsAtProvider ? "provider" : undefined,
      }),
    );
    return {
      tools,
      model: { [api.vendor]: provider },
      secrets: [provider.key.secret],
      warnings: [],
    };
  } catch (error) {
    throw refuse(`is not a valid model request: ${toErrorBody(error).message}`);
  }
}

function objectIn(text: string): JsonObject {
  try {
    // `trim` also drops a byte order mark.
    return objectOf(JSON.parse(text.trim()));
  } catch {
    return {};
  }
}

/** Chat Completions nests each tool under its type, and Messages does not. */
function apiOf({ messages, input, tools }: JsonObject): ModelApi | undefined {
  if (input !== undefined) return RESPONSES;
  if (messages === undefined) return undefined;
  return objectsIn(tools).some((tool) => "name" in tool) ? MESSAGES : CHAT;
}
