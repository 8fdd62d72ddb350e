/** OpenAI's Chat Completions. */

import { CountersignError } from "../../protocol/errors.ts";
import {
  asText,
  isJsonObject,
  type Json,
  type JsonObject,
  objectOf,
  stringOf,
} from "../../protocol/json.ts";
import { objectsIn } from "../../protocol/transcript.ts";
import {
  badReply,
  forcedHiddenTool,
  type ModelApi,
  type ModelCall,
  type OfferedTool,
} from "./api.ts";
import { ChatStream } from "./chat-stream.ts";
import { errorOf, FREE_FORM_SCHEMA, isJsonFormat, TOOL_SETTINGS } from "./openai.ts";
import { accumulate, copyOf, listAt, PARAGRAPH, replyListAt, setList } from "./values.ts";

const WEB_SEARCH = "web_search";

export const CHAT: ModelApi = {
  vendor: "openai",

  check({ n, functions }) {
    if ((n ?? 1) !== 1) {
      const message = "n must be 1: a call is released once, so a reply cannot have alternatives";
      throw new CountersignError("invalid_input", message);
    }
    if (functions != null) {
      throw new CountersignError("invalid_input", "functions is not served; send them as tools");
    }
  },

  mustBeJson: (request) => isJsonFormat(request.response_format),

  toolsOf: (request) => [
    ...listAt(request, "tools").map(toolOf),
    ...(request.web_search_options ? [{ name: WEB_SEARCH, runsAtProvider: true }] : []),
  ],

  keepTools(request, shown) {
    const isShown = (tool: JsonObject): boolean => shown.has(toolOf(tool).name);
    const tools = listAt(request, "tools").filter(isShown);
    const choice = request.tool_choice;
    if (choice === "required" && tools.length === 0) throw forcedHiddenTool();
    if (isJsonObject(choice) && isJsonObject(choice.allowed_tools)) {
      const allowed = listAt(choice.allowed_tools, "tools").filter(isShown);
      if (allowed.length > 0) choice.allowed_tools.tools = allowed;
      else if (choice.allowed_tools.mode === "required") throw forcedHiddenTool();
      else request.tool_choice = "none";
    } else if (isJsonObject(choice) && !isShown(choice)) {
      throw forcedHiddenTool(toolOf(choice).name);
    }
    if (tools.length < listAt(request, "tools").length) {
      setList(request, "tools", tools, TOOL_SETTINGS);
    }
    if (!shown.has(WEB_SEARCH)) delete request.web_search_options;
  },

  withoutForcedCall(request) {
    const choice = request.tool_choice;
    if (choice === undefined || choice === "none") return request;
    const { allowed_tools: allowed } = objectOf(choice);
    const relaxed = isJsonObject(allowed)
      ? { ...objectOf(choice), allowed_tools: { ...allowed, mode: "auto" } }
      : "auto";
    return { ...request, tool_choice: relaxed };
  },

  historyField: "messages",
  historyOf: (request) => listAt(request, "messages"),

  roleOf({ role }) {
    if (role === "system" || role === "developer") return "instructions";
    return role === "assistant" ? "reply" : "input";
  },

  callsOf,
  resultsOf: (item) => (isResult(item) ? [item] : []),
  resultFields: { id: "tool_call_id", output: "content" },
  refusalOf: ({ id }, content) => ({ role: "tool", tool_call_id: id, content }),
  withResults: (following, results) => [...results, ...following.filter((it) => !isResult(it))],
  messageOf: (content) => ({ role: "assistant", content }),

  itemsOf(reply) {
    const message = messageOf(reply);
    const isEmpty = !(message.content || message.refusal || message.audio || callsOf(message)[0]);
    return isEmpty ? [] : [message];
  },

  filterCalls(reply, keeps) {
    const message = { ...messageOf(reply) };
    const calls = callsOf(message);
    if (calls.every(keeps)) return reply;
    const kept = calls.filter(keeps).map(({ source }) => source);
    // Undefined keeps the field's place, so that a reply whose calls all pass is composed as it came.
    message.tool_calls = (kept.length > 0 ? kept : undefined) as Json;
    if (message.function_call) delete message.function_call;
    return { ...reply, choices: [{ ...choiceOf(reply), message }] };
  },

  isCutOff: (reply) =>
    ["length", "content_filter"].includes(stringOf(choiceOf(reply).finish_reason)),

  withText({ source, kind }, text) {
    return kind === "free-form"
      ? { ...source, custom: { ...objectOf(source.custom), input: text } }
      : { ...source, function: { ...objectOf(source.function), arguments: text } };
  },

  compose({ rounds, calls, closing, usage }) {
    const [first = {}, ...later] = rounds;
    const message = later.length > 0 ? copyOf(messageOf(first)) : { ...messageOf(first) };
    for (const part of [...later.map(messageOf), ...(closing ? [{ content: closing }] : [])]) {
      if (message.content && part.content) accumulate(message, { content: PARAGRAPH });
      accumulate(message, part);
    }
    if (calls.length > 0) message.tool_calls = calls;
    const last = rounds.at(-1) ?? first;
    const choice = { ...choiceOf(last), message, ...(closing && { finish_reason: "stop" }) };
    return { ...last, id: first.id ?? null, choices: [choice], ...(usage && { usage }) };
  },

  createStream: () => new ChatStream(),
  errorOf,
};

function toolOf(tool: JsonObject): OfferedTool {
  const type = stringOf(tool.type) || "function";
  const { name, description, parameters } = objectOf(tool[type]);
  if (type !== "function" && type !== "custom") return { name: type, runsAtProvider: true };
  const inputSchema = type === "custom" ? FREE_FORM_SCHEMA : parameters;
  return { name: stringOf(name), runsAtProvider: false, description, inputSchema };
}

function isResult({ role }: JsonObject): boolean {
  return role === "tool" || role === "function";
}

function callsOf({ tool_calls: calls, function_call: legacy }: JsonObject): ModelCall[] {
  const found = objectsIn(calls).map((source): ModelCall => {
    const type = stringOf(source.type) || "function";
    const { name, arguments: written = "", input } = objectOf(source[type]);
    const call = { id: stringOf(source.id), tool: stringOf(name) || type, source };
    // A client that ignores `type` would run `function`, so nothing else may stand beside it.
    if (type === "custom" && !source.function) {
      return { ...call, kind: "free-form", text: stringOf(input) };
    }
    const text = asText(written);
    return { ...call, kind: type === "function" ? "function" : "unknown", text };
  });
  if (!isJsonObject(legacy)) return found;
  const tool = stringOf(legacy.name) || "function_call";
  return [...found, { id: "", tool, text: "", kind: "unknown", source: legacy }];
}

function choiceOf(reply: JsonObject): JsonObject {
  const [choice, another] = replyListAt(reply, "choices");
  if (!choice || another) throw badReply("sent a reply that has not exactly one choice");
  return choice;
}

function messageOf(reply: JsonObject): JsonObject {
  const { message } = choiceOf(reply);
  if (!isJsonObject(message)) throw badReply("sent a reply that has no message");
  if (message.tool_calls != null) replyListAt(message, "tool_calls");
  return message;
}
