import type { UIMessageChunk } from "ai";
import { isPendingResult } from "../../core/protocol/decision.ts";
import type { RunFrame } from "../../core/protocol/frames.ts";
import type { JsonObject } from "../../core/protocol/json.ts";
import { denialReason, findByResult } from "./turns.ts";
import { type CallFrame, type ChunkSink, UiCall } from "./ui-calls.ts";

const OWN_TEXT_ID = "countersign-text";

/** Turns the frames of one turn, its delegates' included, into the chunks of one `UIMessage`. */
export class UiReply {
  readonly #sink: ChunkSink;
  readonly #messageId: string | undefined;
  readonly #calls: UiCall[] = [];
  /** The SDK finds a part by its `toolCallId` within the latest step. */
  #step: UiCall[] = [];
  #hasStarted = false;
  #hasChunks = false;
  #hasText = false;
  #textId: string | undefined;
  #iteration = 0;

  /** `messageId` is used unless the backend names the message. Without it, the last one continues. */
  constructor(sink: ChunkSink, messageId: string | undefined) {
    this.#messageId = messageId;
    this.#sink = {
      findPending: sink.findPending,
      write: (chunk) => {
        const isFirst = !this.#hasStarted;
        this.#hasStarted = true;
        if (chunk.type !== "start") {
          if (isFirst) sink.write({ type: "start", messageId: this.#messageId });
          sink.write(chunk);
        } else {
          // A second id would put the message on the page twice.
          const messageId = isFirst ? (chunk.messageId ?? this.#messageId) : undefined;
          sink.write({ ...chunk, messageId });
        }
      },
    };
  }

  /** Some call waits for the backend's stream to give it its place. */
  get isHolding(): boolean {
    return this.#calls.some((call) => !call.isShown);
  }

  showHeld(): void {
    for (const call of this.#calls) if (!call.isShown) this.#show(call);
  }

  /** Of the calls that share a request, the last is the one that may still claim it. */
  findAsked(authorizationId: string): UiCall | undefined {
    return this.#calls.findLast((call) => call.authorizationId === authorizationId);
  }

  take(frame: RunFrame): void {
    switch (frame.type) {
      case "chunk":
        this.#takeChunk(frame.chunk);
        break;
      case "text":
        this.#takeText(frame.text, frame.iteration);
        break;
      case "tool_call":
        this.#add(frame);
        break;
      case "tool_authorization": {
        const deferred = frame.deferred && frame.replaces && this.findAsked(frame.replaces);
        const unasked = deferred
          ? [deferred]
          : this.#open(frame).filter((call) => call.authorizationId === frame.replaces);
        const input = JSON.stringify(frame.input);
        const same = unasked.find((call) => JSON.stringify(call.input) === input);
        (same ?? unasked[0] ?? this.#add(frame)).ask(frame);
        break;
      }
      case "joined": {
        const call = this.#open(frame).findLast(({ authorizationId }) => !authorizationId);
        (call ?? this.#add(frame)).join(frame.authorizationId);
        break;
      }
      case "deferred":
        for (const call of this.#calls) {
          if (call.authorizationId === frame.authorizationId && !call.isClosed) call.defer();
        }
        break;
      case "signal":
        if (frame.signal === "authorize") this.findAsked(frame.authorizationId)?.settle(frame);
        break;
      case "tool_result":
        this.#takeResult(frame);
        break;
      case "done":
      case "error":
        this.#end(frame);
        break;
    }
  }

  #takeChunk(chunk: JsonObject): void {
    this.#hasChunks = true;
    const own = this.#calls.filter(
      (call) => !call.isDelegates && call.toolCallId === chunk.toolCallId,
    );
    switch (chunk.type) {
      case "tool-input-available":
      case "tool-input-error": {
        const call = own.find(({ isStreamed }) => !isStreamed);
        if (call) call.isStreamed = true;
        if (call && !call.isShown) this.#show(call, chunk);
        return;
      }
      case "tool-output-available":
      case "tool-output-error":
        own.find(({ isClosed }) => !isClosed)?.noteResult(chunk);
        return;
      case "tool-input-start":
      case "tool-input-delta":
        // These would set a part that is already there back to its beginning.
        if (own.some((call) => this.#step.includes(call) || (call.isShown && !call.isStreamed)))
          return;
        break;
      case "reset-step":
        // A backend cannot take back what a person was asked.
        if (this.#step.some(({ authorizationId }) => authorizationId)) return;
        for (const call of this.#step.splice(0)) this.#calls.splice(this.#calls.indexOf(call), 1);
        this.#textId = undefined;
        break;
      case "start-step":
        this.#step = [];
        break;
      case "text-start":
      case "text-delta":
        this.#textId = String(chunk.id);
        break;
    }
    this.#sink.write(chunk as UIMessageChunk);
  }

  #takeText(delta: string, iteration: number): void {
    this.#hasText = true;
    if (!this.#hasChunks) this.showHeld();
    this.#enter(iteration);
    if (this.#textId === undefined) {
      this.#textId = OWN_TEXT_ID;
      this.#sink.write({ type: "text-start", id: OWN_TEXT_ID });
    }
    this.#sink.write({ type: "text-delta", id: this.#textId, delta });
  }

  #takeResult(frame: Extract<RunFrame, { type: "tool_result" }>): void {
    const isDenial = denialReason(frame) !== undefined || isPendingResult(frame.output);
    const call = findByResult(this.#open(frame), frame) ?? this.#add(frame);
    // A denial comes from the gateway. Any other result shows that the stream is past the call.
    if (!isDenial && !call.isShown) this.#show(call);
    call.close(frame);
  }

  #end(frame: Extract<RunFrame, { type: "done" | "error" }>): void {
    const isLast = frame.rootRunId === undefined;
    if (isLast) this.showHeld();
    for (const call of this.#calls) if (call.runId === frame.runId) call.abandon();
    if (!isLast) return;
    // With `stream: false` this is the only frame that has the text.
    if (frame.type === "done" && frame.text !== "" && !this.#hasText) {
      this.#textId = undefined;
      this.#takeText(frame.text, frame.iteration);
    }
    this.#endOwnText();
    this.#sink.write(
      frame.type === "error" ? { type: "error", errorText: frame.message } : { type: "finish" },
    );
  }

  #add(frame: CallFrame): UiCall {
    if (!this.#hasChunks && frame.agent === undefined && this.#hasStarted) {
      this.#enter(frame.iteration);
    }
    const call = new UiCall(frame, this.#sink);
    // A delegate's call comes from within a tool of the parent's, which belongs in front of it.
    if (call.isDelegates) this.showHeld();
    this.#calls.push(call);
    if (call.isDelegates) this.#show(call);
    return call;
  }

  #show(call: UiCall, fields?: JsonObject): void {
    this.#endOwnText();
    const { runId, toolCallId } = call;
    const isTaken = this.#calls.some(
      (other) =>
        other.isShown &&
        other.runId === runId &&
        other.toolCallId === toolCallId &&
        (!other.isClosed || this.#step.includes(other)),
    );
    this.#step.push(call);
    call.show(isTaken ? `${toolCallId}_${this.#calls.indexOf(call)}` : toolCallId, fields);
  }

  #open({ runId, tool, toolCallId }: CallFrame): UiCall[] {
    return this.#calls
      .filter((call) => call.runId === runId && !call.isClosed)
      .filter((call) => call.toolCallId === toolCallId && call.tool === tool);
  }

  /** Marks the steps of a run that has no chunks to do it. */
  #enter(iteration: number): void {
    if (this.#hasChunks || iteration <= this.#iteration) return;
    this.showHeld();
    this.#iteration = iteration;
    this.#endOwnText();
    this.#step = [];
    this.#sink.write({ type: "start-step" });
  }

  #endOwnText(): void {
    if (this.#textId !== OWN_TEXT_ID) return;
    this.#textId = undefined;
    this.#sink.write({ type: "text-end", id: OWN_TEXT_ID });
  }
}
