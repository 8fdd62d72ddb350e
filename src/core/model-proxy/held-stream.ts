import type { JsonObject } from "../protocol/json.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { Conclusion, ModelApi, ReplyStream } from "./apis/api.ts";
import { parseReply, replyTooLarge } from "./apis/values.ts";

/** A reply that has only its last round. Nothing but its opening is sent before a round is known to be that. */
export class HeldStream implements ReplyStream {
  readonly #api: ModelApi;
  /** It takes the first round's opening at once, and the rest of the last round at the end. */
  readonly #shown: ReplyStream;
  #round: { stream: ReplyStream; events: string[]; length: number };
  #lastEvents: string[] | undefined;

  constructor(api: ModelApi) {
    this.#api = api;
    this.#shown = api.createStream();
    this.#round = { stream: api.createStream(), events: [], length: 0 };
  }

  take(data: string): string {
    const round = this.#round;
    round.stream.take(data);
    if (this.#api.isOpening?.(parseReply(data)))
      return this.#lastEvents ? "" : this.#shown.take(data);
    round.events.push(data);
    round.length += data.length;
    if (round.length > LIMITS.replyLength) throw replyTooLarge();
    return "";
  }

  endRound(): JsonObject {
    const { stream, events } = this.#round;
    this.#lastEvents = events;
    this.#round = { stream: this.#api.createStream(), events: [], length: 0 };
    return stream.endRound();
  }

  keepAlive(): string {
    return this.#shown.keepAlive();
  }

  finish(reply: JsonObject, conclusion: Conclusion): string {
    const held = (this.#lastEvents ?? []).map((data) => this.#shown.take(data)).join("");
    this.#shown.endRound();
    return held + this.#shown.finish(reply, conclusion);
  }

  fail(body: JsonObject): string {
    return this.#shown.fail(body);
  }
}
