import { type Json, type JsonObject, objectOf } from "../../protocol/json.ts";
import { objectsIn } from "../../protocol/transcript.ts";
import { badReply, type Conclusion, type ReplyStream, StreamError } from "./api.ts";
import { accumulate, COMMENT, createMeter, PARAGRAPH, parseReply, toData } from "./values.ts";

const DONE = "[DONE]";

interface Round {
  message: JsonObject;
  calls: JsonObject[];
  callsByIndex: Map<Json | undefined, JsonObject>;
  /** The chunk that said why the round ended, and its choice. */
  end?: { chunk: JsonObject; choice: JsonObject };
  usage?: Json;
}

function newRound(): Round {
  return { message: { role: "assistant", content: null }, calls: [], callsByIndex: new Map() };
}

export class ChatStream implements ReplyStream {
  readonly #meter = createMeter();
  #round = newRound();
  /** Every chunk must have the first round's id. */
  #id: Json | undefined;
  #needsBreak = false;
  #isUsageApart = false;

  take(data: string): string {
    if (data === DONE) return "";
    const chunk = parseReply(data);
    if (chunk.error) throw new StreamError(toData({ error: chunk.error }));
    const { usage, choices } = chunk;
    const [choice, another] = objectsIn(choices);
    if (another || choice?.index) throw badReply("sent a reply that has more than one choice");
    if (usage) {
      this.#round.usage = usage;
      this.#isUsageApart = !choice;
    }
    if (!choice) return usage ? "" : toData({ ...chunk, choices: [] });

    const { tool_calls: calls, function_call: legacy, ...delta } = objectOf(choice.delta);
    this.#meter(choice.delta ?? null);
    accumulate(this.#round.message, legacy ? { ...delta, function_call: legacy } : delta);
    for (const fragment of objectsIn(calls)) this.#addToCall(fragment);
    const isHeld = calls || legacy || usage || choice.finish_reason || choice.message;
    if (!isHeld && this.#id === undefined) return toData(chunk, data);

    const { message: _, ...rest } = choice;
    if (choice.finish_reason) this.#round.end = { chunk, choice: rest };
    if (this.#needsBreak && delta.content) {
      delta.content = PARAGRAPH + delta.content;
      this.#needsBreak = false;
    }
    if (this.#id !== undefined) delete delta.role;
    if (!Object.values(delta).some(Boolean)) return "";
    const { usage: _usage, ...head } = chunk;
    const id = this.#id ?? chunk.id ?? null;
    return toData({ ...head, id, choices: [{ ...rest, delta, finish_reason: null }] });
  }

  endRound(): JsonObject {
    const { message, calls, end, usage } = this.#round;
    if (!end) throw badReply("broke off its stream");
    this.#round = newRound();
    this.#id ??= end.chunk.id ?? null;
    this.#needsBreak ||= Boolean(message.content);
    if (calls.length > 0) message.tool_calls = calls;
    const { delta: _, ...choice } = end.choice;
    return { ...end.chunk, choices: [{ ...choice, message }], ...(usage && { usage }) };
  }

  keepAlive(): string {
    return COMMENT;
  }

  finish({ choices, usage, ...head }: JsonObject, { calls, closing }: Conclusion): string {
    const { message: _, ...choice } = objectOf(objectsIn(choices)[0]);
    const deltas: JsonObject[] = calls.map((call, index) => ({ tool_calls: [{ ...call, index }] }));
    if (closing) deltas.push({ content: (this.#needsBreak ? PARAGRAPH : "") + closing });
    const chunks: JsonObject[] = deltas.map((delta) => ({
      choices: [{ index: 0, delta, finish_reason: null }],
    }));
    const end = { choices: [{ ...choice, delta: {} }] };
    if (usage && this.#isUsageApart) chunks.push(end, { choices: [], usage });
    else chunks.push(usage ? { ...end, usage } : end);
    return `${chunks.map((chunk) => toData({ ...head, ...chunk })).join("")}data: ${DONE}\n\n`;
  }

  fail(body: JsonObject): string {
    return toData(body);
  }

  /** Some providers number no call, or all alike. A new id, or a second name, then starts the next. */
  #addToCall({ index, ...fragment }: JsonObject): void {
    const { calls, callsByIndex } = this.#round;
    let call = callsByIndex.get(index);
    const hasOtherId = fragment.id && call?.id && fragment.id !== call.id;
    if (!call || hasOtherId || (index === undefined && objectOf(fragment.function).name)) {
      call = {};
      calls.push(call);
      callsByIndex.set(index, call);
    }
    accumulate(call, fragment);
  }
}
