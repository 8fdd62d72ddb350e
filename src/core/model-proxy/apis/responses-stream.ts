import {
  isJsonObject,
  type Json,
  type JsonObject,
  objectOf,
  stringOf,
} from "../../protocol/json.ts";
import { objectsIn } from "../../protocol/transcript.ts";
import { badReply, type Conclusion, type ReplyStream, StreamError } from "./api.ts";
import { COMMENT, createMeter, isTextPart, PARAGRAPH, parseReply, toEvent } from "./values.ts";

/** Calls that the provider has run itself. */
const PROVIDER_CALLS = /^(web_search|file_search|code_interpreter|image_generation|mcp)_call$/;

/** Whether an item asks the program to run or allow something, or may. */
export function isCallItem({ type: named, execution, call_id: id }: JsonObject): boolean {
  const type = stringOf(named);
  if (PROVIDER_CALLS.test(type) || type.endsWith("_output")) return false;
  if (type === "tool_search_call") return execution !== "server";
  return /_(call|request)$/.test(type) || id != null;
}

interface Round {
  /** Where the program sees each item. A call has no place until it is released. */
  shownAt: Map<Json | undefined, number | undefined>;
  items: JsonObject[];
  end?: JsonObject;
}

export class ResponsesStream implements ReplyStream {
  readonly #meter = createMeter();
  #round: Round = { shownAt: new Map(), items: [] };
  #isFirstRound = true;
  /** The response as it began. */
  #started: JsonObject | undefined;
  #sequence = 0;
  #shown = 0;
  #needsBreak = false;
  /** The part whose text starts with a paragraph break. */
  #setApart: { output: number; content: Json | undefined } | undefined;

  take(data: string): string {
    const event = parseReply(data);
    const { type, response, item } = event;
    if (type === "error") throw new StreamError(this.#send(event));
    if (isJsonObject(response)) return this.#takeResponse(event, response);
    if (!item && event.output_index === undefined) {
      return stringOf(type).includes("call") ? "" : this.#send(event, data);
    }
    if (type === "response.output_item.done" && isJsonObject(item)) {
      this.#meter(item);
      this.#round.items.push(item);
    }
    const index = this.#placeOf(event);
    if (index === undefined) return "";
    const isUnchanged = this.#isFirstRound && index === (event.output_index ?? index);
    return isUnchanged
      ? this.#send(event, data)
      : this.#sendApart({ ...event, output_index: index }, index);
  }

  endRound(): JsonObject {
    const { items, end } = this.#round;
    if (!end) throw badReply("broke off its stream");
    this.#round = { shownAt: new Map(), items: [] };
    this.#isFirstRound = false;
    // Some providers leave the items out of the last event.
    const output = objectsIn(end.output).length > 0 ? objectsIn(end.output) : items;
    this.#needsBreak ||= output.some(({ content }) => objectsIn(content).some(isTextPart));
    return { ...end, output };
  }

  /** A comment does not count as activity for Codex. */
  keepAlive(): string {
    const response = this.#started;
    return response ? this.#send({ type: "response.in_progress", response }) : COMMENT;
  }

  finish(response: JsonObject, { calls, closing }: Conclusion): string {
    const output = objectsIn(response.output);
    const heldBack = output.slice(output.length - calls.length - Number(closing !== undefined));
    const type = response.status === "incomplete" ? "response.incomplete" : "response.completed";
    const events = [...heldBack.flatMap((it) => eventsOf(it, this.#shown++)), { type, response }];
    return events.map((event) => this.#send(event)).join("");
  }

  /** Clients differ in where they look for the error, and Codex reads only `response.failed`. */
  fail(body: JsonObject): string {
    const { message = "", code = null, param = null } = objectOf(body.error);
    const error = { code: code ?? "server_error", message };
    const response = { ...this.#started, status: "failed", error, output: [] };
    return (
      this.#send({ type: "error", code, message, param, error: body.error ?? null }) +
      this.#send({ type: "response.failed", response })
    );
  }

  #takeResponse(event: JsonObject, response: JsonObject): string {
    if (event.type === "response.completed" || event.type === "response.incomplete") {
      this.#meter(response);
      this.#round.end = response;
      return "";
    }
    const bare = { ...response, id: this.#started?.id ?? response.id ?? null, output: [] };
    if (event.type === "response.failed") {
      throw new StreamError(this.#send({ ...event, response: bare }));
    }
    this.#started ??= bare;
    return this.#isFirstRound ? this.#send({ ...event, response: bare }) : "";
  }

  #placeOf({ type, item, output_index: index }: JsonObject): number | undefined {
    const { shownAt } = this.#round;
    if (isJsonObject(item) && isCallItem(item)) {
      if (index !== undefined) shownAt.set(index, undefined);
      return undefined;
    }
    if (!shownAt.has(index)) {
      if (!item && stringOf(type).includes("call")) return undefined;
      shownAt.set(index, this.#shown++);
    }
    return shownAt.get(index);
  }

  /** The first text of a later round gets a paragraph break, in each event that holds that text. */
  #sendApart(event: JsonObject, output: number): string {
    const { type, content_index: content, part, item } = event;
    if (this.#needsBreak && type === "response.output_text.delta") {
      this.#needsBreak = false;
      this.#setApart = { output, content };
      return this.#send({ ...event, delta: PARAGRAPH + stringOf(event.delta) });
    }
    if (this.#setApart?.output !== output) return this.#send(event);
    const apart = (it: JsonObject): JsonObject => ({ ...it, text: PARAGRAPH + stringOf(it.text) });
    if (isJsonObject(item)) {
      const at = this.#setApart.content ?? 0;
      const parts = objectsIn(item.content).map((it, index) => (index === at ? apart(it) : it));
      return this.#send({ ...event, item: { ...item, content: parts } });
    }
    if (content !== this.#setApart.content) return this.#send(event);
    if (type === "response.output_text.done") return this.#send(apart(event));
    return this.#send(isJsonObject(part) ? { ...event, part: apart(part) } : event);
  }

  /** Events are numbered without gaps. `data` is the event's text, if it is the provider's unchanged. */
  #send(event: JsonObject, data?: string): string {
    const number = this.#sequence++;
    const isAsSent = data !== undefined && (event.sequence_number ?? number) === number;
    return isAsSent ? toEvent(event, data) : toEvent({ ...event, sequence_number: number });
  }
}

/** The events that stream one whole item: a call, or a message with one text. */
function eventsOf(item: JsonObject, index: number): JsonObject[] {
  const at = { item_id: item.id ?? null, output_index: index };
  const around = (empty: JsonObject, events: JsonObject[]): JsonObject[] => [
    {
      type: "response.output_item.added",
      output_index: index,
      item: { ...item, ...empty, ...(item.status && { status: "in_progress" }) },
    },
    ...events.map((event) => ({ ...event, ...at })),
    { type: "response.output_item.done", output_index: index, item },
  ];
  const [part] = objectsIn(item.content);
  if (item.type === "message" && part) {
    const text = stringOf(part.text);
    const events: JsonObject[] = [
      { type: "response.content_part.added", part: { ...part, text: "" } },
      { type: "response.output_text.delta", delta: text, logprobs: [] },
      { type: "response.output_text.done", text, logprobs: [] },
      { type: "response.content_part.done", part },
    ];
    return around(
      { content: [] },
      events.map((event) => ({ ...event, content_index: 0 })),
    );
  }
  const field = item.type === "custom_tool_call" ? "input" : "arguments";
  const text = stringOf(item[field]);
  return around({ [field]: "" }, [
    { type: `response.${item.type}_${field}.delta`, delta: text },
    { type: `response.${item.type}_${field}.done`, name: item.name ?? null, [field]: text },
  ]);
}
