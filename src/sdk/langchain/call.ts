import { ToolMessage } from "@langchain/core/messages";
import type { StructuredTool, ToolRunnableConfig } from "@langchain/core/tools";
import { isJsonObject } from "../../core/protocol/json.ts";
import { CallDeniedError } from "../execution/denied.ts";
import { OutputWithheldError } from "../execution/output.ts";
import type { Post } from "../guard/adapter.ts";
import { EditedCallError, isEdited } from "../guard/edited.ts";
import { executeOnRelease } from "../guard/execute.ts";
import { LINK } from "../guard/link.ts";
import { type Opened, openResult } from "./result.ts";

type Call = (input: unknown, manager: unknown, config?: ToolRunnableConfig) => unknown;

/** A tool's `_call`, behind the gateway. LangChain streams what it yields, and keeps what it returns. */
export function guardCall({ run, tool: name, facts }: Post, tool: StructuredTool): Call {
  const original = (tool as unknown as { _call: Call })._call.bind(tool);
  const hasArtifact = tool.responseFormat === "content_and_artifact";

  return async function* (input, manager, config) {
    const id = config?.toolCall?.id;
    const toolCallId = id || crypto.randomUUID();
    const call = { tool: name, toolCallId, input, facts, signal: config?.signal };
    let opened: Opened | undefined;
    let content: unknown;

    const values = executeOnRelease(run[LINK], call, async function* (released, { redacts }) {
      const raw = await original(released, manager, config);
      const result = isGenerator(raw) ? yield* raw : raw;
      opened = openResult(result, { toolCallId, hasArtifact, redacts });
      yield opened.content;
    });
    try {
      for await (const value of values) {
        if (opened) content = value;
        else yield isEdited(value) ? value.output : value;
      }
      return opened?.close(content);
    } catch (error) {
      if (error instanceof EditedCallError && isInterrupt(error.cause)) throw error.cause;
      if (!id || !isForModel(error)) throw error;
      // Thrown, it would be reworded, or end the run if the agent has a `wrapToolCall` middleware.
      const fields = { name, tool_call_id: id, content: error.message };
      const message = new ToolMessage({ ...fields, status: "error" });
      return hasArtifact ? [message, undefined] : message;
    }
  };
}

function isForModel(error: unknown): error is Error {
  return [CallDeniedError, OutputWithheldError, EditedCallError].some(
    (kind) => error instanceof kind,
  );
}

function isGenerator(value: unknown): value is AsyncGenerator<unknown, unknown> {
  return typeof (value as Partial<AsyncGenerator> | null | undefined)?.next === "function";
}

/** LangGraph pauses and jumps by throwing. */
function isInterrupt(error: unknown): boolean {
  return isJsonObject(error) && error.is_bubble_up === true;
}
