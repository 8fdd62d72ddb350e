/** Anthropic's Messages. */

import type { ErrorCode } from "../../protocol/errors.ts";
import { asText, isJsonObject, type JsonObject, objectOf, stringOf } from "../../protocol/json.ts";
import { objectsIn } from "../../protocol/transcript.ts";
import { forcedHiddenTool, type ModelApi, type ModelCall, type OfferedTool } from "./api.ts";
import { isCallBlock, MessagesStream } from "./messages-stream.ts";
import { listAt, replyListAt, setApart, setList } from "./values.ts";

/** The vendor's own tools that the program runs. One of any other type is taken to run at the provider. */
const CLIENT_TOOL_TYPE = /^(custom$|(bash|computer|memory|text_editor)_\d)/;
const CUT_OFF = ["max_tokens", "refusal", "model_context_window_exceeded"];

const ERROR_TYPES: Partial<Record<ErrorCode, string>> = {
  invalid_input: "invalid_request_error",
  conflict: "invalid_request_error",
  unauthorized: "authentication_error",
  forbidden: "permission_error",
  not_found: "not_found_error",
  too_large: "request_too_large",
  rate_limited: "rate_limit_error",
};

export const MESSAGES: ModelApi = {
  vendor: "anthropic",
  check() {},

  mustBeJson: (request) => Boolean(objectOf(request.output_config).format ?? request.output_format),

  toolsOf: (request) => [
    ...listAt(request, "tools").map(toolOf),
    ...listAt(request, "mcp_servers").map(({ name }) => serverNamed(stringOf(name))),
  ],

  keepTools(request, shown) {
    const offered = listAt(request, "tools");
    const tools = offered.filter((tool) => shown.has(toolOf(tool).name));
    const { type, name } = objectOf(request.tool_choice);
    if (type === "tool" && !shown.has(stringOf(name))) throw forcedHiddenTool(stringOf(name));
    if (type === "any" && tools.length === 0) throw forcedHiddenTool();
    const servers = listAt(request, "mcp_servers").filter((it) => shown.has(stringOf(it.name)));
    setList(request, "mcp_servers", servers);
    if (tools.length === offered.length) return;

    // A cache marker covers all the tools before it, so that of a hidden tool moves to the last one.
    const marker = offered.findLast((tool) => !tools.includes(tool) && tool.cache_control);
    const last = tools.at(-1);
    if (marker && last) last.cache_control ??= marker.cache_control ?? null;
    setList(request, "tools", tools, ["tool_choice"]);
  },

  withoutForcedCall(request) {
    const { type, name: _, ...rest } = objectOf(request.tool_choice);
    const isForced = type === "tool" || type === "any";
    return isForced ? { ...request, tool_choice: { ...rest, type: "auto" } } : request;
  },

  historyField: "messages",
  historyOf: (request) => listAt(request, "messages"),

  roleOf({ role }) {
    if (role === "system") return "instructions";
    return role === "assistant" ? "reply" : "input";
  },

  callsOf: ({ content }) => objectsIn(content).filter(isCallBlock).map(callOf),
  resultsOf: ({ content }) => objectsIn(content).filter(isResult),
  resultFields: { id: "tool_use_id", output: "content" },

  refusalOf: ({ id }, content) => ({
    type: "tool_result",
    tool_use_id: id,
    content,
    is_error: true,
  }),

  /** Results must come first in the message that follows their calls. */
  withResults(following, results) {
    if (results.length === 0) return following;
    const messages = following[0]?.role === "user" ? following : [{ role: "user" }, ...following];
    return messages.flatMap((message: JsonObject, index): JsonObject[] => {
      const { content } = message;
      if (index > 0 && typeof content === "string") return [message];
      const blocks = typeof content === "string" ? [{ type: "text", text: content }] : content;
      const all = [
        ...(index > 0 ? [] : results),
        ...objectsIn(blocks).filter((it) => !isResult(it)),
      ];
      return all.length > 0 ? [{ ...message, content: all }] : [];
    });
  },

  messageOf: (text) => ({ role: "assistant", content: [{ type: "text", text }] }),

  itemsOf(reply) {
    const content = replyListAt(reply, "content");
    return content.length > 0 ? [{ role: "assistant", content }] : [];
  },

  filterCalls: (reply, keeps) => ({
    ...reply,
    content: replyListAt(reply, "content").flatMap((block) => {
      if (!isCallBlock(block)) return block;
      if (!keeps(callOf(block))) return [];
      // The API refuses a history in which an input is not an object.
      return isJsonObject(block.input) ? block : { ...block, input: {} };
    }),
  }),

  isCutOff: (reply) => CUT_OFF.includes(stringOf(reply.stop_reason)),
  withText: ({ source }, text) => ({ ...source, input: JSON.parse(text) }),

  compose({ rounds, calls, closing, usage }) {
    const blocks = rounds.map((reply) => replyListAt(reply, "content"));
    if (closing) blocks.push([{ type: "text", text: closing }]);
    return {
      ...rounds.at(-1),
      id: rounds[0]?.id ?? null,
      content: [...setApart(blocks, (block) => [block]), ...calls],
      ...(closing && { stop_reason: "end_turn" }),
      ...(usage && { usage }),
    };
  },

  createStream: () => new MessagesStream(),

  errorOf: ({ code, message }) => ({
    type: "error",
    error: { type: ERROR_TYPES[code] ?? "api_error", message },
  }),
};

function toolOf(tool: JsonObject): OfferedTool {
  const { name, type, description, input_schema: inputSchema, mcp_server_name: server } = tool;
  if (typeof server === "string") return serverNamed(server);
  const runsAtProvider = typeof type === "string" && !CLIENT_TOOL_TYPE.test(type);
  return { name: stringOf(name) || stringOf(type), runsAtProvider, description, inputSchema };
}

function serverNamed(name: string): OfferedTool {
  return { name, runsAtProvider: true };
}

function isResult({ type }: JsonObject): boolean {
  return type === "tool_result";
}

function callOf(source: JsonObject): ModelCall {
  const { id, type, name, input = {} } = source;
  return {
    id: stringOf(id),
    tool: stringOf(name) || stringOf(type),
    text: asText(input),
    kind: type === "tool_use" ? "function" : "unknown",
    source,
  };
}
