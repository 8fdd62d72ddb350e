/** Whether a request to a backend gives its model somebody else's text. */

import { RUN_ENDED } from "../approvals/denials.ts";
import { type Agent, findTool } from "../policy/agent.ts";
import { toDenialResult } from "../protocol/decision.ts";
import { asText, isJsonObject, type Json, type JsonObject } from "../protocol/json.ts";
import { objectsIn, type TranscriptMessage } from "../protocol/transcript.ts";

/** Past this many, a result counts as an unknown tool's, so that the work stays linear. */
const MOST_TOOLS_OF_ONE_ID = 16;

interface HistoryResult {
  /** Absent if the history does not say. */
  tool: Json | undefined;
  output: Json | undefined;
}

/**
 * `body` is what the backend is sent, and `transcript` what this conversation has on record. A result
 * that is not on record may be from any thread, so it counts unless its tool is known to be trusted.
 */
export function holdsUntrusted(
  body: object,
  transcript: TranscriptMessage[],
  agent: Agent,
  agents: ReadonlyMap<string, Agent>,
): boolean {
  const { messages, message } = body as JsonObject;
  const recorded = Map.groupBy(
    transcript.filter((it) => it.role === "tool"),
    ({ tool }): Json | undefined => tool,
  );
  // The bundle does not say which tool calls a delegate, so any output may quote what one read.
  const mayBeDelegates = delegatesReadUntrusted(agent, agents);
  const texts = new Map<Json | undefined, Set<string>>();

  for (const { tool, output } of resultsIn([
    ...objectsIn(messages),
    ...objectsIn([message ?? null]),
  ])) {
    const declared = typeof tool === "string" ? findTool(agent, tool) : undefined;
    if (declared && !declared.untrusted && !mayBeDelegates) continue;
    let harmless = texts.get(tool);
    if (!harmless) {
      // What is on record counted when it was released. Only the bundle may have changed since.
      const calls = (recorded.get(tool) ?? []).filter((it) => it.isError || !declared?.untrusted);
      harmless = new Set([toDenialResult(RUN_ENDED), ...calls.map((it) => it.output)].map(asText));
      texts.set(tool, harmless);
    }
    if (!harmless.has(asText(output))) return true;
  }
  return false;
}

function delegatesReadUntrusted(agent: Agent, agents: ReadonlyMap<string, Agent>): boolean {
  const names = new Set(agent.delegates);
  for (const name of names) {
    const delegate = agents.get(name);
    if (!delegate || [...delegate.tools.values()].some(({ untrusted }) => untrusted)) return true;
    for (const next of delegate.delegates) names.add(next);
  }
  return false;
}

/** It reads every format whatever the protocol, since a backend may hand its model any of them. */
function* resultsIn(messages: JsonObject[]): Generator<HistoryResult> {
  const toolsById = new Map<Json | undefined, Set<Json | undefined>>();
  for (const message of messages) {
    for (const [id, calls] of Map.groupBy(objectsIn(message.toolCalls), ({ id }) => id)) {
      const names = calls.map(({ function: it }) => (isJsonObject(it) ? it.name : undefined));
      toolsById.set(id, new Set(names));
    }
    const { role, tool, parts, content, toolInvocations } = message;
    const inner = [parts, content, toolInvocations].flatMap(objectsIn).flatMap(resultOfPart);
    yield* inner;
    if (role !== "tool" || inner.length > 0) continue;
    // Calls of one message may share an id, and then a result may be that of any of them.
    const tools = toolsById.get(message.toolCallId);
    const output = content ?? message.output;
    if (output === undefined) continue;
    if (!tools) yield { tool: content === undefined ? tool : undefined, output };
    else if (tools.size > MOST_TOOLS_OF_ONE_ID) yield { tool: undefined, output };
    else for (const name of tools) yield { tool: name, output };
  }
}

function resultOfPart(outer: JsonObject): HistoryResult[] {
  const part = isJsonObject(outer.toolInvocation) ? outer.toolInvocation : outer;
  const type = typeof part.type === "string" ? part.type : "";
  const isNamedByType = type.startsWith("tool-") && type !== "tool-result";
  const tools = isNamedByType ? [type.slice("tool-".length)] : [];
  if (part.toolName !== undefined || type === "dynamic-tool" || type === "tool-result") {
    tools.push(typeof part.toolName === "string" ? part.toolName : "");
  }
  const outputs = [part.output, part.errorText, part.result].filter((it) => it !== undefined);
  return tools.flatMap((tool) => outputs.map((output) => ({ tool, output })));
}
