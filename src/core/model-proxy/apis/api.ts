/** What the model proxy must know of a model API. Everything else is the same for all three. */
import type { Vendor } from "../../policy/agent.ts";
import { CountersignError, type ErrorBody } from "../../protocol/errors.ts";
import type { Json, JsonObject } from "../../protocol/json.ts";

export interface OfferedTool {
  name: string;
  /** The provider runs it, so its calls cannot be held. */
  runsAtProvider: boolean;
  description?: Json;
  inputSchema?: Json;
}

export interface ModelCall {
  id: string;
  tool: string;
  /** Its arguments as JSON text, or the text of a free-form call. */
  text: string;
  kind: "function" | "free-form" | "unknown";
  /** As the API has it. */
  source: JsonObject;
}

/** What the program is given, after one round or several. */
export interface Conclusion {
  /** The provider's replies, without their calls. */
  rounds: JsonObject[];
  /** The released calls, as the API has them. */
  calls: JsonObject[];
  /** The gateway's own last words, if the model had none. */
  closing?: string;
  usage: Json | undefined;
}

/** A history that the provider keeps, and which a request continues. */
export interface KeptHistory {
  key: string;
  /** The provider appends each round to it, so a later round must not repeat an earlier one. */
  grows: boolean;
}

export interface ModelApi {
  vendor: Vendor;
  /** Refuses a request whose calls could not be held. */
  check(request: JsonObject): void;
  mustBeJson(request: JsonObject): boolean;
  toolsOf(request: JsonObject): OfferedTool[];
  /** Removes the other tools from the request, in place. Throws if it forces one of them. */
  keepTools(request: JsonObject, shown: ReadonlySet<string>): void;
  /** Lets the model answer in words, after the call that it was forced to make has been refused. */
  withoutForcedCall(request: JsonObject): JsonObject;

  /** The field of a request that holds its history. */
  historyField: "messages" | "input";
  historyOf(request: JsonObject): JsonObject[];
  roleOf(item: JsonObject): "instructions" | "reply" | "input";
  /** Whether one reply takes several items of a history. */
  splitsReplies?: boolean;
  callsOf(item: JsonObject): ModelCall[];
  /** The item itself, or parts of it. */
  resultsOf(item: JsonObject): JsonObject[];
  resultFields: { id: string; output: string };
  /** An error result. */
  refusalOf(call: ModelCall, text: string): JsonObject;
  /** The items that follow a reply, with these results in place of their own. */
  withResults(following: JsonObject[], results: JsonObject[]): JsonObject[];
  messageOf(text: string): JsonObject;

  /** A reply, as the items of a later request's history. Throws if it is not a reply. */
  itemsOf(reply: JsonObject): JsonObject[];
  /** The reply, with only the calls that pass. */
  filterCalls(reply: JsonObject, keeps: (call: ModelCall) => boolean): JsonObject;
  /** Whether the model was stopped, so that its calls may be incomplete. */
  isCutOff(reply: JsonObject): boolean;
  withText(call: ModelCall, text: string): JsonObject;
  compose(conclusion: Conclusion): JsonObject;
  createStream(): ReplyStream;
  /** Whether an event only announces a reply. Set where a stream cannot be kept alive before that. */
  isOpening?(event: JsonObject): boolean;
  errorOf(error: ErrorBody): JsonObject;

  /** Only for an API whose provider can keep the history. */
  storage?: {
    keptHistoryOf(request: JsonObject): KeptHistory | undefined;
    /** The keys by which later requests may refer to this reply. */
    keysOf(request: JsonObject, reply: JsonObject): string[];
    referenceOf(item: JsonObject): string | undefined;
    /** A reply's items, as a request with these settings may repeat them. */
    repeatable(request: JsonObject, items: JsonObject[]): JsonObject[];
    /** Makes a request continue from the reply with this id, in place. */
    continueFrom(request: JsonObject, replyId: string): void;
  };
}

/** One streamed reply to the program. Each method returns the text to send it. */
export interface ReplyStream {
  /** Takes one of the provider's events. Whatever belongs to a call or to the end is held back. */
  take(data: string): string;
  /** The round's reply, as it would have come unstreamed. Throws if the stream broke off. */
  endRound(): JsonObject;
  keepAlive(): string;
  /** Sends what was held back of the composed reply. */
  finish(reply: JsonObject, conclusion: Conclusion): string;
  /** `body` is an error as this API answers with one. */
  fail(body: JsonObject): string;
}

/** The provider sent an error in its stream. `event` passes it on. */
export class StreamError extends Error {
  readonly event: string;

  constructor(event: string) {
    super("the provider sent an error in its stream");
    this.event = event;
  }
}

export function badReply(fault: string): CountersignError {
  return new CountersignError("backend_unavailable", `the model's provider ${fault}`);
}

export function forcedHiddenTool(name?: string): CountersignError {
  const message =
    name === undefined
      ? "tool_choice requires a call, but the policy hides every tool that it allows"
      : `tool_choice names the tool "${name}", which the policy hides`;
  return new CountersignError("forbidden", message);
}
