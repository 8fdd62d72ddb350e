/** OpenAI's Responses. */

import { CountersignError } from "../../protocol/errors.ts";
import { asText, isJsonObject, type JsonObject, objectOf, stringOf } from "../../protocol/json.ts";
import { objectsIn } from "../../protocol/transcript.ts";
import { forcedHiddenTool, type ModelApi, type ModelCall, type OfferedTool } from "./api.ts";
import { errorOf, FREE_FORM_SCHEMA, isJsonFormat, TOOL_SETTINGS } from "./openai.ts";
import { isCallItem, ResponsesStream } from "./responses-stream.ts";
import { listAt, replyListAt, setApart, setList } from "./values.ts";

const KINDS: Record<string, ModelCall["kind"]> = {
  function_call: "function",
  custom_tool_call: "free-form",
};

/** Items that only a model writes, beside its messages and calls. */
const REPLY_ITEMS = /^(reasoning|item_reference|mcp_list_tools|.*_call)$/;

export const RESPONSES: ModelApi = {
  vendor: "openai",

  check({ background }) {
    if (!background) return;
    const message = "background is not served: its reply would not pass through the gateway";
    throw new CountersignError("invalid_input", message);
  },

  mustBeJson: (request) => isJsonFormat(objectOf(request.text).format),

  toolsOf: (request) => toolHoldersOf(request).flatMap((holder) => toolsIn(holder)),

  keepTools(request, shown) {
    const choice = request.tool_choice;
    const isAllowed = (tool: JsonObject): boolean => shown.has(toolOf(tool, tool.namespace).name);
    if (choice === "required" && shown.size === 0) throw forcedHiddenTool();
    if (isJsonObject(choice) && choice.type === "allowed_tools") {
      const allowed = listAt(choice, "tools").filter(isAllowed);
      if (allowed.length > 0) choice.tools = allowed;
      else if (choice.mode === "required") throw forcedHiddenTool();
      else request.tool_choice = "none";
    } else if (isJsonObject(choice) && !isAllowed(choice)) {
      throw forcedHiddenTool(toolOf(choice, choice.namespace).name);
    }
    const hadTools = listAt(request, "tools").length > 0;
    for (const holder of toolHoldersOf(request)) keepToolsIn(holder, shown);
    if (hadTools)
      setList(request, "tools", listAt(request, "tools"), shown.size > 0 ? [] : TOOL_SETTINGS);
  },

  withoutForcedCall(request) {
    const choice = request.tool_choice;
    if (choice === undefined || choice === "none") return request;
    const isList = isJsonObject(choice) && choice.type === "allowed_tools";
    return { ...request, tool_choice: isList ? { ...choice, mode: "auto" } : "auto" };
  },

  historyField: "input",
  historyOf,

  roleOf(item) {
    const { role } = item;
    if (role === "system" || role === "developer") return "instructions";
    const isReply = role === "assistant" || REPLY_ITEMS.test(typeOf(item)) || isCallItem(item);
    return isReply ? "reply" : "input";
  },

  splitsReplies: true,
  callsOf: (item) => (isCallItem(item) ? [callOf(item)] : []),
  resultsOf: (item) => (isResult(item) ? [item] : []),
  resultFields: { id: "call_id", output: "output" },
  refusalOf,
  withResults: (following, results) => [...results, ...following.filter((it) => !isResult(it))],
  messageOf: (content) => ({ role: "assistant", content }),

  itemsOf: (reply) => replyListAt(reply, "output"),

  filterCalls: (reply, keeps) => ({
    ...reply,
    output: replyListAt(reply, "output").filter((it) => !isCallItem(it) || keeps(callOf(it))),
  }),

  isCutOff: (reply) =>
    [reply, ...replyListAt(reply, "output").filter(isCallItem)].some(
      ({ status }) => (status ?? "completed") !== "completed",
    ),

  withText: ({ source, kind }, text) => ({
    ...source,
    [kind === "free-form" ? "input" : "arguments"]: text,
  }),

  compose({ rounds, calls, closing, usage }) {
    const id = rounds[0]?.id ?? null;
    const items = rounds.map((reply) => replyListAt(reply, "output"));
    if (closing) {
      const content = [{ type: "output_text", text: closing, annotations: [] }];
      items.push([
        { type: "message", id: `msg_${id}`, role: "assistant", status: "completed", content },
      ]);
    }
    const output = [...setApart(items, ({ content }) => objectsIn(content)), ...calls];
    const { output_text: _, ...last } = objectOf(rounds.at(-1));
    return { ...last, id, output, ...(usage && { usage }) };
  },

  createStream: () => new ResponsesStream(),
  isOpening: ({ type }) => /^response\.(created|queued|in_progress)$/.test(stringOf(type)),
  errorOf,

  storage: {
    keptHistoryOf(request) {
      const conversation = conversationKeyOf(request);
      if (conversation) return { key: conversation, grows: true };
      const id = stringOf(request.previous_response_id);
      return id === "" ? undefined : { key: `response ${id}`, grows: false };
    },

    keysOf(request, reply) {
      if (request.store === false) return [];
      const items = objectsIn(reply.output).flatMap(({ id }) => (id ? `item ${id}` : []));
      return [conversationKeyOf(request) ?? `response ${reply.id}`, ...items];
    },

    referenceOf: (item) => (typeOf(item) === "item_reference" ? `item ${item.id}` : undefined),

    /** Reasoning that is neither stored nor encrypted is refused, and so is an id that depends on it. */
    repeatable(request, items) {
      const isLost = (it: JsonObject): boolean => it.type === "reasoning" && !it.encrypted_content;
      if (request.store !== false || !items.some(isLost)) return items;
      return items.filter((item) => !isLost(item)).map(({ id: _, ...item }) => item);
    },

    continueFrom(request, replyId) {
      if (request.previous_response_id) request.previous_response_id = replyId;
    },
  },
};

function historyOf(request: JsonObject): JsonObject[] {
  const { input } = request;
  return typeof input === "string" ? [{ role: "user", content: input }] : listAt(request, "input");
}

/** A message and a reference may both leave their type out. */
function typeOf({ type, role }: JsonObject): string {
  return stringOf(type) || (role ? "message" : "item_reference");
}

function conversationKeyOf({ conversation }: JsonObject): string | undefined {
  const id = stringOf(conversation) || stringOf(objectOf(conversation).id);
  return id === "" ? undefined : `conversation ${id}`;
}

/** A kind of call that is not named here is taken to be answered as a function's is. */
function refusalOf({ id, source }: ModelCall, output: string): JsonObject {
  const result = { type: `${source.type}_output`, call_id: id, output };
  switch (source.type) {
    case "shell_call":
      return {
        ...result,
        output: [{ stdout: "", stderr: output, outcome: { type: "exit", exit_code: 1 } }],
      };
    case "apply_patch_call":
      return { ...result, status: "failed" };
    case "mcp_approval_request":
      return {
        type: "mcp_approval_response",
        approval_request_id: stringOf(source.id),
        approve: false,
        reason: output,
      };
    default:
      return result;
  }
}

function isResult(item: JsonObject): boolean {
  return typeOf(item).endsWith("_call_output");
}

/** Tools also come in the history: in `additional_tools`, and as what a tool search found. */
function toolHoldersOf(request: JsonObject): JsonObject[] {
  const holders = [request, ...historyOf(request)];
  return holders.filter(({ type, tools }) => tools != null && type !== "mcp_list_tools");
}

function toolsIn(holder: JsonObject, namespace?: JsonObject): OfferedTool[] {
  return listAt(holder, "tools").flatMap((tool) =>
    tool.type === "namespace" ? toolsIn(tool, tool) : toolOf(tool, namespace?.name),
  );
}

function keepToolsIn(
  holder: JsonObject,
  shown: ReadonlySet<string>,
  namespace?: JsonObject,
): JsonObject[] {
  const tools = listAt(holder, "tools").filter((tool) =>
    tool.type === "namespace"
      ? keepToolsIn(tool, shown, tool).length > 0
      : shown.has(toolOf(tool, namespace?.name).name),
  );
  holder.tools = tools;
  return tools;
}

function toolOf(tool: JsonObject, namespace: unknown): OfferedTool {
  const { type, name, description, parameters, server_label: server } = tool;
  if (type !== "function" && type !== "custom") {
    return { name: stringOf(server) || stringOf(type), runsAtProvider: true };
  }
  const inputSchema = type === "custom" ? FREE_FORM_SCHEMA : parameters;
  return {
    name: nameIn(namespace, stringOf(name)),
    runsAtProvider: false,
    description,
    inputSchema,
  };
}

/** An MCP server chooses its tools' names, so these must not pass for the program's own. */
function nameIn(namespace: unknown, name: string): string {
  const isServer = typeof namespace === "string" && namespace.startsWith("mcp__");
  return isServer ? `${namespace.replace(/__$/, "")}__${name}` : name;
}

function callOf(source: JsonObject): ModelCall {
  const type = typeOf(source);
  const kind = (Object.hasOwn(KINDS, type) && KINDS[type]) || "unknown";
  const { call_id: id, namespace, name, input, arguments: written = "" } = source;
  const text = kind === "free-form" ? stringOf(input) : written;
  return {
    id: stringOf(id),
    tool: nameIn(namespace, stringOf(name) || type),
    text: asText(text),
    kind,
    source,
  };
}
