/** The tool parts of one reply, as the AI SDK's chunks. */
import type { UIMessageChunk } from "ai";
import { isPendingResult } from "../../core/protocol/decision.ts";
import type { ApprovalRequestFrame, RunFrame } from "../../core/protocol/frames.ts";
import { asText, type Json, type JsonObject } from "../../core/protocol/json.ts";
import { DELEGATE_CALL_PREFIX, OUTCOME_UNKNOWN } from "../../core/protocol/transcript.ts";
import { denialReason } from "./turns.ts";
import type { PendingQuestion } from "./types.ts";

/** What a held call's part has as `approval.descriptor`: the approval request, as it was made. */
export type ApprovalDescriptor = PendingQuestion;

export type CallFrame = Extract<RunFrame, { toolCallId: string }>;
type Settlement = { allowed: boolean; reason?: string; input?: Json };

export interface ChunkSink {
  write(chunk: UIMessageChunk): void;
  /** The approval request, if it is still pending. */
  findPending(authorizationId: string): PendingQuestion | undefined;
}

/**
 * One call's part. A guard's request can overtake its backend's stream, so the call's chunks are
 * kept back until `show` gives it its place in the message.
 */
export class UiCall {
  readonly runId: string;
  readonly tool: string;
  readonly toolCallId: string;
  readonly isDelegates: boolean;
  /** The backend's own chunk for its input has come. */
  isStreamed = false;
  isClosed = false;
  /** Its part stays an approval request, and outlives the reply. */
  isDeferred = false;
  authorizationId: string | undefined;
  allowed: boolean | undefined;
  input: Json;
  readonly #sink: ChunkSink;
  #partId: string | undefined;
  #inputFields: JsonObject = {};
  #resultFields: JsonObject = {};
  #isAsked = false;
  #backlog: JsonObject[] = [];

  constructor(frame: CallFrame, sink: ChunkSink) {
    this.runId = frame.runId;
    this.tool = frame.tool;
    this.toolCallId = frame.toolCallId;
    this.isDelegates = frame.agent !== undefined;
    this.input = "input" in frame ? frame.input : null;
    this.#sink = sink;
  }

  get isShown(): boolean {
    return this.#partId !== undefined;
  }

  /** `fields` are those of the backend's own chunk, such as `providerMetadata`. */
  show(partId: string, fields: JsonObject = {}): void {
    this.#partId = this.isDelegates ? `${DELEGATE_CALL_PREFIX}${this.runId}:${partId}` : partId;
    // `providerExecuted` keeps `onToolCall` from taking a delegate's call for one of the page's own.
    this.#inputFields = this.isDelegates ? { providerExecuted: true } : fields;
    this.#writeInput();
    for (const chunk of this.#backlog.splice(0)) this.#write(chunk);
  }

  ask({ authorizationId, input }: ApprovalRequestFrame): void {
    this.authorizationId = authorizationId;
    this.#isAsked = false;
    // The person must see the very input that will run, not what the model wrote.
    this.#setInput(input);
    this.askAgain();
  }

  join(authorizationId: string): void {
    this.authorizationId = authorizationId;
    this.askAgain();
  }

  defer(): void {
    this.isDeferred = true;
    if (this.allowed !== undefined) return;
    this.askAgain();
    if (!this.#isAsked) this.#request({});
  }

  /** Does nothing for a replayed request that is already settled. */
  askAgain(): void {
    const request = this.#sink.findPending(this.authorizationId ?? "");
    if (request) this.#request({ approvalDescriptor: request as unknown as Json });
  }

  settle({ allowed, reason, input }: Settlement): void {
    this.allowed = allowed;
    if (!this.#isAsked) this.#request({});
    if (input !== undefined) this.#setInput(input);
    const approvalId = this.authorizationId ?? "";
    const response = { type: "tool-approval-response", approvalId, approved: allowed };
    this.#write(reason === undefined ? response : { ...response, reason });
    if (this.isDeferred && !allowed) this.#write({ type: "tool-output-denied" });
  }

  /** Takes the backend's chunk about the result: an output so far, or the last one's other fields. */
  noteResult(chunk: JsonObject): void {
    if (chunk.preliminary) this.#write(chunk);
    else this.#resultFields = chunk;
  }

  close({ output, isError }: { output: Json; isError: boolean }): void {
    this.isClosed = true;
    if (this.isDeferred && isPendingResult(output)) return;
    const reason = denialReason({ output, isError });
    // An agent's `emit` may leave out `signal`.
    if (this.authorizationId && this.allowed === undefined) {
      this.settle({ allowed: reason === undefined, reason });
    }
    const errorText = asText(output);
    if (this.allowed === false) this.#write({ type: "tool-output-denied" });
    else if (isError) this.#write({ ...this.#resultFields, type: "tool-output-error", errorText });
    else this.#write({ ...this.#resultFields, type: "tool-output-available", output });
  }

  /** Its run is over. A call that nobody was asked about may be the page's own to answer. */
  abandon(): void {
    if (this.isClosed || this.isDeferred || (!this.authorizationId && !this.isDelegates)) return;
    this.isClosed = true;
    // Only a `signal` says that it was denied, and an agent's `emit` may leave that out.
    if (this.allowed === false) this.#write({ type: "tool-output-denied" });
    else this.#write({ type: "tool-output-error", errorText: OUTCOME_UNKNOWN });
  }

  #request(fields: JsonObject): void {
    this.#isAsked = true;
    this.#write({
      ...fields,
      type: "tool-approval-request",
      approvalId: this.authorizationId ?? "",
    });
  }

  #setInput(input: Json): void {
    const isSame = JSON.stringify(input) === JSON.stringify(this.input);
    this.input = input;
    if (!isSame && this.isShown) this.#writeInput();
  }

  #writeInput(): void {
    const { tool: toolName, input } = this;
    this.#write({ type: "tool-input-available", ...this.#inputFields, toolName, input });
  }

  #write(chunk: JsonObject): void {
    if (this.#partId === undefined) this.#backlog.push(chunk);
    else this.#sink.write({ ...chunk, toolCallId: this.#partId } as UIMessageChunk);
  }
}
