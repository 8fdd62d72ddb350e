import { asText, isJsonObject, type Json, type JsonObject } from "../protocol/json.ts";
import type { ApprovedCall } from "../protocol/runs.ts";
import {
  hasHistory,
  objectsIn,
  type ToolMessage,
  type TranscriptMessage,
} from "../protocol/transcript.ts";
import type { Prompt } from "./adapter.ts";
import {
  isPendingText,
  outcomeFinder,
  type RecordedOutcome,
  type ShownCall,
} from "./recorded-outcomes.ts";

/** AG-UI's `RunAgentInput`. `resume` answers an interrupt, which only the gateway may do. */
export function toRunAgentInput(prompt: Prompt): JsonObject {
  const { resume: _, forwardedProps = {}, ...clientBody } = prompt.clientBody ?? {};
  const { resume, messages, threadId } = prompt;
  return {
    runId: resume?.runId ?? messages.findLast(({ role }) => role === "user")?.runId ?? threadId,
    // Optional since 1.0, but a backend on an earlier SDK refuses a body without them.
    state: {},
    tools: [],
    context: [],
    ...clientBody,
    forwardedProps: withoutResume(forwardedProps),
    threadId,
    messages: messagesToSend(prompt),
    ...(resume && { resume: resume.calls.map(toResumeEntry) }),
  };
}

function toResumeEntry(call: ApprovedCall): JsonObject {
  return { interruptId: call.callId, status: "resolved", payload: { approved: true, ...call } };
}

/** Before 1.0 had `resume`, LangGraph's clients answered an interrupt here. */
function withoutResume(props: Json): Json {
  if (!isJsonObject(props) || !isJsonObject(props.command)) return props;
  const { resume: _, ...command } = props.command;
  return { ...props, command };
}

export function messagesToSend({ clientBody, messages }: Prompt): JsonObject[] {
  const history = objectsIn(clientBody?.messages);
  // Messages with `parts` are the AI SDK's, which this backend could not read.
  const isAgUi = hasHistory(clientBody) && !history.some((message) => "parts" in message);
  return isAgUi ? closeHistory(history, messages) : fromTranscript(messages);
}

/** One assistant message for each step, followed by the results of its calls. */
function fromTranscript(transcript: TranscriptMessage[]): JsonObject[] {
  // An attached run may have a call open beside this run; a provider would refuse it.
  const closed = transcript.filter((entry) => entry.role !== "tool" || entry.output !== undefined);
  const steps = Map.groupBy(closed, ({ role, runId, iteration }) =>
    role === "user" ? `${runId}-user` : `${runId}-${iteration}`,
  );
  return [...steps].flatMap(([id, step]): JsonObject[] => {
    const content = step.map((entry) => (entry.role === "tool" ? "" : entry.text)).join("");
    if (step[0]?.role === "user") return [{ id, role: "user", content }];
    const calls = step.filter((entry) => entry.role === "tool");
    if (calls.length === 0) return [{ id, role: "assistant", content }];
    return [
      { id, role: "assistant", ...(content && { content }), toolCalls: calls.map(toToolCall) },
      ...calls.map(({ toolCallId, output = null, isError = false }, index) =>
        toResult(`${id}-result-${index}`, toolCallId, { output, isError }),
      ),
    ];
  });
}

function toToolCall({ toolCallId: id, tool: name, input }: ToolMessage): JsonObject {
  return { id, type: "function", function: { name, arguments: JSON.stringify(input) } };
}

function toResult(
  id: string,
  toolCallId: string,
  { output, isError }: RecordedOutcome,
): JsonObject {
  const content = asText(output);
  return { id, role: "tool", toolCallId, content, ...(isError && { error: content }) };
}

/** A client's own history, with a result put after each call that it left open or shows as deferred. */
function closeHistory(given: JsonObject[], transcript: TranscriptMessage[]): JsonObject[] {
  const history = given.filter(({ role, content }) => role !== "tool" || !isPendingText(content));
  const turns = history.map((message) => ({ message, calls: callsIn(message) }));
  const answered = new Set<ShownCall | undefined>();
  // Models reuse ids, so a result answers a call of the nearest message that has its id.
  const waiting = new Map<Json | undefined, ShownCall[]>();
  for (const { message, calls } of turns) {
    for (const [id, sharing] of Map.groupBy(calls, ({ toolCallId }) => toolCallId)) {
      waiting.set(id, sharing.reverse());
    }
    if (message.role === "tool") answered.add(waiting.get(message.toolCallId)?.pop());
  }

  const shown = turns.flatMap(({ calls }) => calls);
  const outcomeOf = outcomeFinder(transcript, shown);
  return turns.flatMap(({ message, calls }, at) => [
    message,
    ...calls
      .filter((call) => !answered.has(call))
      .map((call, index) =>
        toResult(`countersign-result-${at}-${index}`, call.toolCallId, outcomeOf(call)),
      ),
  ]);
}

function callsIn({ toolCalls }: JsonObject): ShownCall[] {
  return objectsIn(toolCalls).flatMap(({ id, function: called }) =>
    typeof id === "string" && isJsonObject(called) && typeof called.name === "string"
      ? [{ toolCallId: id, tool: called.name }]
      : [],
  );
}
