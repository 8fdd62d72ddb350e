import { isDirectToolOutput, ToolMessage } from "@langchain/core/messages";
import { OutputWithheldError } from "../execution/output.ts";
import { copyWith } from "../guard/adapter.ts";
import { isEdited } from "../guard/edited.ts";
import { redactable, showEdit } from "../guard/parts.ts";

/** What the model will read of a tool's result, and the way to put it back. */
export interface Opened {
  content: unknown;
  close(content: unknown): unknown;
}

interface Terms {
  toolCallId: string;
  hasArtifact: boolean;
  /** No path reaches an artifact or a graph's state, so under a redaction neither is passed on. */
  redacts: boolean;
}

export function openResult(result: unknown, terms: Terms): Opened {
  const { hasArtifact, redacts } = terms;
  if (hasArtifact && Array.isArray(result) && result.length === 2) {
    const { content, close } = openResult(result[0], { ...terms, hasArtifact: false });
    return { content, close: (given) => [close(given), redacts ? undefined : result[1]] };
  }
  if (ToolMessage.isInstance(result)) return openMessage(result, redacts);
  if (isDirectToolOutput(result)) return openCommand(result, terms);
  return {
    content: redacts ? redactable(result) : result,
    close: (given) => (isEdited(given) ? showEdit(given) : given),
  };
}

function openMessage(message: ToolMessage, redacts: boolean): Opened {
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
function openCommand(command: object, { toolCallId, redacts }: Terms): Opened {
  if (redacts) throw new OutputWithheldError({ toolFailed: false });
  const { update } = command as { update?: { messages?: unknown } };
  const messages: unknown[] = Array.isArray(update?.messages) ? update.messages : [];
  const own = messages.filter(ToolMessage.isInstance).find((m) => m.tool_call_id === toolCallId);
  if (!own) return { content: null, close: () => command };

  const { content, close } = openMessage(own, false);
  return {
    content,
    close(given) {
      const told = messages.map((message) => (message === own ? close(given) : message));
      return copyWith(command, { update: { ...update, messages: told } });
    },
  };
}
