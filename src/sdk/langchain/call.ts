import { isDirectToolOutput, ToolMessage } from "@langchain/core/messages";
import type { StructuredTool, ToolRunnableConfig } from "@langchain/core/tools";
import { isJsonObject } from "../../core/protocol/json.ts";
import { copyWith, redactable, showEdit } from "../guard/adapter.ts";
import { executeOnRelease } from "../guard/execute.ts";
import { LINK } from "../guard/gateway.ts";
import type { GuardTarget } from "../guard/targets.ts";
import {
  CallDeniedError,
  EditedCallError,
  isEdited,
  OutputWithheldError,
} from "../guard/tool-io.ts";

type StructuredCall = (input: unknown, manager: unknown, config?: ToolRunnableConfig) => unknown;

/** A tool's `_call`, behind the gateway. LangChain streams what it yields, and keeps what it returns. */
export function guardCall(
  { run, tool: name, facts }: GuardTarget,
  tool: StructuredTool,
): StructuredCall {
  const original = (tool as unknown as { _call: StructuredCall })._call.bind(tool);
  const hasArtifact = tool.responseFormat === "content_and_artifact";

  return async function* (input, manager, config) {
    const id = config?.toolCall?.id;
    const toolCallId = id || crypto.randomUUID();
    const call = { tool: name, toolCallId, input, facts, signal: config?.signal };
    let opened: UnwrappedResult | undefined;
    let content: unknown;

    const values = executeOnRelease(
      run[LINK],
      call,
      async function* (released, { callId, redacts }) {
        const raw = await original(released, manager, Object.assign({}, config, { callId }));
        const result = isGenerator(raw) ? yield* raw : raw;
        opened = unwrapResult(result, { toolCallId, hasArtifact, redacts });
        yield opened.content;
      },
    );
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

/** What the model will read of a tool's result, and the way to put it back. */
export interface UnwrappedResult {
  content: unknown;
  close(content: unknown): unknown;
}

interface UnwrapOptions {
  toolCallId: string;
  hasArtifact: boolean;
  /** No path reaches an artifact or a graph's state, so under a redaction neither is passed on. */
  redacts: boolean;
}

function unwrapResult(result: unknown, options: UnwrapOptions): UnwrappedResult {
  const { hasArtifact, redacts } = options;
  if (hasArtifact && Array.isArray(result) && result.length === 2) {
    const { content, close } = unwrapResult(result[0], { ...options, hasArtifact: false });
    return { content, close: (given) => [close(given), redacts ? undefined : result[1]] };
  }
  if (ToolMessage.isInstance(result)) return unwrapMessage(result, redacts);
  if (isDirectToolOutput(result)) return unwrapCommand(result, options);
  return {
    content: redacts ? redactable(result) : result,
    close: (given) => (isEdited(given) ? showEdit(given) : given),
  };
}

function unwrapMessage(message: ToolMessage, redacts: boolean): UnwrappedResult {
  const { id, name, status, tool_call_id, artifact, metadata } = message;
  return {
    content: redacts ? redactable(message.content) : message.content,
    close(given) {
      if (!redacts && given === message.content) return message;
      const shown = isEdited(given) ? showEdit(given) : given;
      const isReady = typeof shown === "string" || (isEdited(given) && Array.isArray(shown));
      const content = isReady ? (shown as ToolMessage["content"]) : JSON.stringify(shown);
      const extras = redacts ? {} : { artifact, metadata };
      return new ToolMessage({ id, name, status, tool_call_id, content, ...extras });
    },
  };
}

/** A LangGraph `Command` carries the call's message among its updates to the state. */
function unwrapCommand(command: object, { toolCallId, redacts }: UnwrapOptions): UnwrappedResult {
  if (redacts) throw new OutputWithheldError({ toolFailed: false });
  const { update } = command as { update?: { messages?: unknown } };
  const messages: unknown[] = Array.isArray(update?.messages) ? update.messages : [];
  const own = messages.filter(ToolMessage.isInstance).find((m) => m.tool_call_id === toolCallId);
  if (!own) return { content: null, close: () => command };

  const { content, close } = unwrapMessage(own, false);
  return {
    content,
    close(given) {
      const told = messages.map((message) => (message === own ? close(given) : message));
      return copyWith(command, { update: { ...update, messages: told } });
    },
  };
}
