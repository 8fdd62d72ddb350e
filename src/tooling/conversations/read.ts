/** Reads recorded conversations, in the message formats of OpenAI and Anthropic. */

import type { ModelCall } from "../../core/model-proxy/apis/api.ts";
import { CHAT } from "../../core/model-proxy/apis/chat.ts";
import { MESSAGES } from "../../core/model-proxy/apis/messages.ts";
import { RESPONSES } from "../../core/model-proxy/apis/responses.ts";
import { isTextPart, textsOf } from "../../core/model-proxy/apis/values.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import {
  isJsonObject,
  isJsonText,
  type Json,
  type JsonObject,
  objectOf,
  stringOf,
} from "../../core/protocol/json.ts";
import { objectsIn } from "../../core/protocol/transcript.ts";

export type RecordedEvent =
  | { is: "message" }
  | { is: "call"; call: ModelCall }
  | { is: "result"; id: string; output: Json; isError: boolean };

export type RecordedConversation = RecordedEvent[];

const APIS = [CHAT, MESSAGES, RESPONSES];
/** Where exports keep a list of messages, or of conversations. */
const LIST_KEYS = ["messages", "conversations", "conversation", "traj", "input", "data"];
const FORMATS =
  "a list of messages in OpenAI's or Anthropic's format, or an object with that list as \"messages\"";

/** The text is one JSON value, or one on each line. */
export function* readConversations(text: string): Generator<RecordedConversation> {
  const kinds = new Set<RecordedEvent["is"]>();
  for (const events of conversationsOfText(text)) {
    for (const { is } of events) kinds.add(is);
    yield events;
  }
  if (kinds.has("result") && !kinds.has("call")) {
    throw invalid("it has tool results, but no call in OpenAI's or Anthropic's format");
  }
}

function* conversationsOfText(text: string): Generator<RecordedConversation> {
  // A log may have a message on each line, between lines of its own.
  const loose: JsonObject[] = [];
  let hasConversations = false;
  let stray: string | undefined;
  for (const { value, where } of valuesIn(text)) {
    const message = messageOf(value);
    const found = message ? [] : conversationsIn(value, where);
    if (message) loose.push(message);
    else if (found) hasConversations = true;
    else stray ??= where;
    yield* (found ?? []).map(eventsOf);
  }
  if (loose.length > 0 && hasConversations) {
    throw invalid("some lines hold a message, and others a whole conversation");
  }
  if (loose.length > 0) yield eventsOf(loose);
  else if (stray) throw invalid(`${stray} is not a conversation: ${FORMATS}`);
}

function* valuesIn(text: string): Generator<{ value: Json; where: string }> {
  // `trim` also drops a byte order mark, which files that were joined have on several lines.
  const lines = text.split(/\r\n?|\n/).map((line) => line.trim());
  const first = lines.find((line) => line !== "");
  if (first === undefined) throw invalid("it is empty");
  if (!isJsonText(first)) {
    yield { value: parse(text.trim(), "it is neither JSON nor JSON Lines"), where: "it" };
    return;
  }
  for (const [index, line] of lines.entries()) {
    const where = `line ${index + 1}`;
    if (line !== "") yield { value: parse(line, `${where} is not valid JSON`), where };
  }
}

function parse(text: string, complaint: string): Json {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalid(`${complaint} (${(error as SyntaxError).message})`);
  }
}

/** Undefined if the value is neither a conversation nor a list of them. */
function conversationsIn(value: Json, where: string): JsonObject[][] | undefined {
  const holder = objectOf(value);
  const request = isJsonObject(holder.request) ? holder.request : objectOf(holder.body ?? value);
  const list = Array.isArray(value)
    ? value
    : LIST_KEYS.map((it) => request[it]).find(Array.isArray);
  if (!Array.isArray(list)) return undefined;
  if (list.length === 0 && list === value) return [];
  if (list.length === 0 || list.some(messageOf)) {
    const messages = list.map((item, index) => {
      const message = messageOf(item) ?? (isJsonObject(item) && "type" in item ? item : undefined);
      if (!message) throw invalid(`${placeOf(index, where)} is not a message: it has no "role"`);
      return message;
    });
    return [[...messages, ...replyIn(objectOf(holder.response ?? value))]];
  }
  return list.flatMap((item, index) => {
    const place = placeOf(index, where);
    const found = conversationsIn(item, place);
    if (!found) throw invalid(`${place} is not a message, nor ${FORMATS}`);
    return found;
  });
}

function placeOf(index: number, where: string): string {
  return where === "it" ? `item ${index + 1}` : `item ${index + 1} of ${where}`;
}

/** The model's reply, where a request is logged with it. */
function replyIn(response: JsonObject): JsonObject[] {
  const reply = messageOf(objectsIn(response.choices)[0] ?? response);
  return reply ? [reply] : objectsIn(response.output);
}

function messageOf(value: Json): JsonObject | undefined {
  const outer = objectOf(value);
  // A conversation may have a `role` too: its user's.
  if (Array.isArray(outer.messages)) return undefined;
  const item = isJsonObject(outer.message) && !outer.role ? outer.message : outer;
  const isItem = RESPONSES.callsOf(item).length + RESPONSES.resultsOf(item).length > 0;
  return typeof item.role === "string" || isItem ? item : undefined;
}

function eventsOf(messages: JsonObject[]): RecordedEvent[] {
  return messages.map(withoutLegacyFunctions).flatMap((message) => {
    const events = APIS.flatMap(({ callsOf, resultsOf, resultFields }): RecordedEvent[] => [
      ...resultsOf(message).map((result) => ({
        is: "result" as const,
        id: stringOf(result[resultFields.id]),
        output: outputOf(result[resultFields.output]),
        isError: result.is_error === true,
      })),
      ...callsOf(message).map((call) => ({ is: "call" as const, call })),
    ]);
    // Passing over it would report a conversation with no calls.
    if (objectsIn(message.parts).length + objectsIn(message.content).filter(isForeign).length > 0) {
      throw invalid("its messages are in neither OpenAI's nor Anthropic's format");
    }
    // In Responses, each call of a reply is an item of its own, with no role.
    return message.role ? [{ is: "message" as const }, ...events] : events;
  });
}

function isForeign(part: JsonObject): boolean {
  return part.type === "tool-call" || "toolUse" in part;
}

/** OpenAI's first format had one call in a message, and no ids. */
function withoutLegacyFunctions({ function_call: call, ...message }: JsonObject): JsonObject {
  if (isJsonObject(call)) return { ...message, tool_calls: [{ function: call }] };
  return message.role === "function" ? { ...message, role: "tool" } : message;
}

/** As the model proxy reports it. Some exports have parsed the text already. */
function outputOf(content: Json = ""): Json {
  return Array.isArray(content) && content.some(isTextPart) ? textsOf(content).join("\n") : content;
}

function invalid(message: string): CountersignError {
  return new CountersignError("invalid_input", message);
}
