import type { JsonObject } from "../protocol/json.ts";
import type { BackendEvent } from "../runs/streamed.ts";

/** An allowlist, so that a backend can never forge an approval request or an answer. */
const PASSED = new Set([
  "start",
  "finish",
  "message-metadata",
  "start-step",
  "finish-step",
  "reset-step",
  "text-start",
  "text-end",
  "reasoning-start",
  "reasoning-delta",
  "reasoning-end",
  "reasoning-file",
  "file",
  "source-url",
  "source-document",
  "custom",
  "steering-message",
]);
const DATA_FIELDS = new Set(["type", "id", "data", "transient"]);

/**
 * Adds to the events of one chunk whatever else the chunk says, for a standard client. Text, inputs and
 * results travel in their own frames alone, so that `emit` and redaction hold.
 */
export function chunkPasser(): (chunk: JsonObject, events: BackendEvent[]) => BackendEvent[] {
  let textId: unknown;
  return (chunk, events) => {
    const type = String(chunk.type);
    switch (type) {
      case "text-delta": {
        const saysMore = chunk.id !== textId || chunk.providerMetadata !== undefined;
        textId = chunk.id;
        return saysMore ? [{ type: "chunk", chunk: { ...chunk, delta: "" } }, ...events] : events;
      }
      case "tool-input-start":
      case "tool-input-delta":
      case "tool-input-available":
      case "tool-input-error": {
        const { input: _, ...rest } = chunk;
        return [...events, { type: "chunk", chunk: rest, about: "tool_call" }];
      }
      case "tool-output-available":
      case "tool-output-error": {
        if (chunk.preliminary) return [{ type: "preliminary", chunk }];
        const { output: _output, errorText: _errorText, ...rest } = chunk;
        const saysMore = Object.keys(rest).some((key) => key !== "type" && key !== "toolCallId");
        return saysMore
          ? [{ type: "chunk", chunk: rest, about: "tool_result" }, ...events]
          : events;
      }
      default:
        if (type === "text-start") textId = chunk.id;
        if (type.startsWith("data-")) return [{ type: "chunk", chunk: dataFieldsOf(chunk) }];
        return PASSED.has(type) ? [{ type: "chunk", chunk }, ...events] : events;
    }
  };
}

/** The SDK makes the whole chunk a part, so other fields could make it look like a pending call. */
function dataFieldsOf(chunk: JsonObject): JsonObject {
  return Object.fromEntries(Object.entries(chunk).filter(([key]) => DATA_FIELDS.has(key)));
}
