import { type Json, type JsonObject, objectOf, stringOf } from "../../protocol/json.ts";
import { objectsIn } from "../../protocol/transcript.ts";
import { badReply, type Conclusion, type ReplyStream, StreamError } from "./api.ts";
import { accumulate, COMMENT, createMeter, PARAGRAPH, parseReply, toEvent } from "./values.ts";

/** Calls that the provider has run itself. */
const PROVIDER_CALLS = ["server_tool_use", "mcp_tool_use"];

/** Whether a block asks the program to run something, or may. */
export function isCallBlock(block: JsonObject): boolean {
  const type = stringOf(block.type);
  if (PROVIDER_CALLS.includes(type)) return false;
  return /_(use|call)$/.test(type) || ("name" in block && "input" in block);
}

interface OpenBlock {
  block: JsonObject;
  /** Where the program sees it. A call has no place until it is released. */
  shownAt: number | undefined;
  json: string;
}

interface Round {
  message?: JsonObject;
  content: JsonObject[];
  open: Map<Json | undefined, OpenBlock>;
  end?: JsonObject;
  isStopped?: boolean;
}

export class MessagesStream implements ReplyStream {
  readonly #meter = createMeter();
  #round: Round = { content: [], open: new Map() };
  #end: JsonObject = {};
  #isStarted = false;
  #shown = 0;
  #needsBreak = false;

  take(data: string): string {
    const event = parseReply(data);
    switch (event.type) {
      case "message_start":
        return this.#start(event);
      case "content_block_start":
        return this.#startBlock(event);
      case "content_block_delta":
      case "content_block_stop":
        return this.#continueBlock(event, data);
      case "message_delta":
        this.#round.end = event;
        return "";
      case "message_stop":
        this.#round.isStopped = true;
        return "";
      case "error":
        throw new StreamError(toEvent(event, data));
      default:
        // An unknown event about a block may be about a call.
        return "index" in event ? this.#continueBlock(event, data) : toEvent(event, data);
    }
  }

  endRound(): JsonObject {
    const { message, content, open, end = {}, isStopped } = this.#round;
    if (!message || !isStopped || open.size > 0) throw badReply("broke off its stream");
    this.#round = { content: [], open: new Map() };
    this.#end = end;
    this.#needsBreak ||= content.some(({ type }) => type === "text");
    const counts = Object.entries(objectOf(end.usage)).filter(([, count]) => count !== null);
    const usage = { ...objectOf(message.usage), ...Object.fromEntries(counts) };
    return { ...message, ...objectOf(end.delta), content, usage };
  }

  keepAlive(): string {
    return this.#isStarted ? toEvent({ type: "ping" }) : COMMENT;
  }

  finish({ content, usage = {}, stop_reason = null }: JsonObject, conclusion: Conclusion): string {
    const heldBack = conclusion.calls.length + Number(conclusion.closing !== undefined);
    const blocks = objectsIn(content);
    const delta = { stop_sequence: null, ...objectOf(this.#end.delta), stop_reason };
    const events = [
      ...blocks.slice(blocks.length - heldBack).flatMap((block) => this.#eventsOf(block)),
      { ...this.#end, type: "message_delta", delta, usage },
      { type: "message_stop" },
    ];
    return events.map((event) => toEvent(event)).join("");
  }

  fail(body: JsonObject): string {
    return toEvent(body);
  }

  /** A message may start with whole blocks in it, calls included. */
  #start(event: JsonObject): string {
    const message = objectOf(event.message);
    this.#round.message = message;
    let text = this.#isStarted ? "" : toEvent({ ...event, message: { ...message, content: [] } });
    this.#isStarted = true;
    for (const block of objectsIn(message.content)) {
      text += this.#startBlock({ type: "content_block_start", index: -1, content_block: block });
      text += this.#continueBlock({ type: "content_block_stop", index: -1 });
    }
    return text;
  }

  #startBlock(event: JsonObject): string {
    const block = { ...objectOf(event.content_block) };
    this.#meter(block);
    const shownAt = isCallBlock(block) ? undefined : this.#shown++;
    this.#round.content.push(block);
    this.#round.open.set(event.index, { block, shownAt, json: "" });
    if (shownAt === undefined) return "";
    const start = toEvent({ ...event, index: shownAt });
    if (block.type !== "text" || !this.#needsBreak) return start;
    this.#needsBreak = false;
    return start + toEvent(deltaOf(shownAt, { type: "text_delta", text: PARAGRAPH }));
  }

  #continueBlock(event: JsonObject, data?: string): string {
    const open = this.#round.open.get(event.index);
    if (!open) throw badReply("sent a part of a block that it had not started");
    if (event.type === "content_block_stop") {
      this.#round.open.delete(event.index);
      if (open.json !== "") open.block.input = inputOf(open.json);
    } else {
      const { type: _, partial_json: json, citation, ...fragment } = objectOf(event.delta);
      this.#meter(event.delta ?? null);
      open.json += stringOf(json);
      accumulate(open.block, citation ? { citations: [citation] } : fragment);
    }
    const { shownAt: index } = open;
    if (index === undefined) return "";
    return index === event.index ? toEvent(event, data) : toEvent({ ...event, index });
  }

  #eventsOf(block: JsonObject): JsonObject[] {
    const index = this.#shown++;
    const [empty, delta]: [JsonObject, JsonObject] =
      block.type === "text"
        ? [{ text: "" }, { type: "text_delta", text: stringOf(block.text) }]
        : [{ input: {} }, { type: "input_json_delta", partial_json: JSON.stringify(block.input) }];
    return [
      { type: "content_block_start", index, content_block: { ...block, ...empty } },
      deltaOf(index, delta),
      { type: "content_block_stop", index },
    ];
  }
}

function deltaOf(index: number, delta: JsonObject): JsonObject {
  return { type: "content_block_delta", index, delta };
}

/** Malformed arguments stay text, so that their call is denied for them. */
function inputOf(json: string): Json {
  try {
    return parseReply(json);
  } catch {
    return json;
  }
}
