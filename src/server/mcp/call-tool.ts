import type { CallToolResult, ServerContext } from "@modelcontextprotocol/server";
import { notDiscovered } from "../../core/approvals/denials.ts";
import {
  type Denial,
  PENDING_RESULT_TO_RETRY,
  toDenialResult,
} from "../../core/protocol/decision.ts";
import { toErrorBody } from "../../core/protocol/errors.ts";
import { isJsonObject, type Json, type JsonObject } from "../../core/protocol/json.ts";
import { idSchema, parseWith } from "../../core/protocol/parse.ts";
import {
  ERROR_WITHHELD,
  fieldsToRedact,
  redactOutput,
  WITHHELD,
} from "../../core/protocol/redact.ts";
import { callDigestOf, editedResultText } from "../../core/protocol/tool-input.ts";
import { logFailure } from "../log.ts";
import { isDeclared, type Offer, type Route, routeTo } from "./directory.ts";
import type { Exchange, McpRelease, McpReply } from "./guard.ts";
import { ProgressReport } from "./progress.ts";
import { refusalIn } from "./upstream.ts";

const CANCELLATION_POLL_MS = 1000;

interface Watchers {
  signal: AbortSignal;
  progress: ProgressReport;
}

/** Waits for a call's release, runs it once on its server, and reports how it ended. */
export async function callTool(
  exchange: Exchange,
  tool: string,
  input: JsonObject,
  request: ServerContext["mcpReq"],
): Promise<CallToolResult> {
  const { agent, guard, client, cancelsByClosing } = exchange;
  parseWith(idSchema, tool, "the tool's name");
  const inputDigest = await callDigestOf(tool, input);
  const call = { tool, input, inputDigest, requestKey: await exchange.keyOf(request.id) };
  const signal = AbortSignal.any([request.signal, client.left]);
  const progress = new ProgressReport(request);
  const onPending = (until: string): void => progress.waiting(until);
  const waiter = { client, signal, cancelsByClosing, onPending };

  // A call that cannot run is submitted too, so that it has its frames and its audit event.
  async function follow(route: Route): Promise<CallToolResult> {
    const obstacle = "obstacle" in route ? route.obstacle : undefined;
    if ("misconfiguration" in route && route.misconfiguration)
      await exchange.report([route.misconfiguration]);
    const reply = await guard.submit({ ...call, obstacle }, waiter).catch(failClosed);
    if (reply.status === "denied") return denialResult(reply);
    if (reply.status === "deferred")
      return textResult(JSON.stringify(PENDING_RESULT_TO_RETRY), true);
    if ("obstacle" in route) return denialResult(route.obstacle);

    const { result, isLost } = await client.watchDuring(
      untilCancelled(reply, (cancelled) =>
        execute(route.offer, reply, { signal: AbortSignal.any([signal, cancelled]), progress }),
      ),
    );
    await reply
      .report({ output: result as Json, isError: result.isError === true, isLost })
      .catch((error: unknown) => logFailure("mcp_result_unreported", error));
    const wasEdited = (await callDigestOf(tool, reply.input)) !== inputDigest;
    return wasEdited ? withEditNote(result, reply.input) : result;
  }

  return isDeclared(agent, tool)
    ? exchange.withDirectory((directory) => follow(routeTo(directory, tool)))
    : follow({ obstacle: notDiscovered(tool) });
}

async function untilCancelled<T>(
  release: McpRelease,
  work: (cancelled: AbortSignal) => Promise<T>,
): Promise<T> {
  const cancelled = new AbortController();
  const look = async (): Promise<void> => {
    // A failed check must not stop a tool whose caller is still waiting.
    if (await release.isCancelled().catch(() => false)) cancelled.abort();
  };
  const timer = setInterval(look, CANCELLATION_POLL_MS);
  return work(cancelled.signal).finally(() => clearInterval(timer));
}

async function execute(
  { upstream, tool }: Offer,
  { callId, input, obligations }: McpRelease,
  { signal, progress }: Watchers,
): Promise<{ result: CallToolResult; isLost?: true }> {
  if (signal.aborted || !isJsonObject(input)) {
    const cause = signal.aborted ? "the caller had left" : "the edited arguments are not an object";
    return { result: textResult(`${cause}, so the tool did not run`, true) };
  }
  const fields = fieldsToRedact(obligations);
  try {
    const result = await upstream.callTool(
      tool,
      { input, callId },
      {
        signal,
        onprogress: (step) => progress.working(step, fields.length > 0),
      },
    );
    return { result: redactResult(result, fields) };
  } catch (error) {
    const refusal = refusalIn(error);
    if (refusal !== undefined) return { result: redactResult(textResult(refusal, true), fields) };
    if (!signal.aborted) logFailure("mcp_call_failed", error, { server: upstream.name });
    const cause = signal.aborted
      ? "the caller gave up"
      : `the MCP server "${upstream.name}" gave no result`;
    const text = `${cause}, so it is not known whether the tool did its work`;
    return { result: textResult(text, true), isLost: true };
  }
}

function failClosed(error: unknown): McpReply {
  logFailure("mcp_clearance_failed", error);
  return { status: "denied", code: "unavailable", reason: toErrorBody(error).message };
}

function textResult(text: string, isError: boolean): CallToolResult {
  return { content: [{ type: "text", text }], isError };
}

function denialResult(denial: Denial): CallToolResult {
  return textResult(JSON.stringify(toDenialResult(denial)), true);
}

/** Keeps only what a redaction can look into: `_meta` and unknown members could hold anything. */
export function redactResult(result: CallToolResult, fields: readonly string[]): CallToolResult {
  const { structuredContent, isError = false } = result;
  const structure = structuredContent === undefined ? {} : { structuredContent };
  if (fields.length === 0) return { content: result.content, ...structure, isError };

  const content = result.content.map((part) =>
    part.type === "text" ? { type: part.type, text: part.text } : { type: part.type },
  );
  const redacted = redactOutput({ content, ...structure } as Json, fields);
  if (!isJsonObject(redacted)) return textResult(isError ? ERROR_WITHHELD : WITHHELD, isError);
  return { content: [], ...redacted, isError };
}

/** The text becomes the `output` of what every guard tells a model. Other parts follow it. */
function withEditNote(result: CallToolResult, input: Json): CallToolResult {
  const said = result.content.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
  const text = editedResultText(input, said);
  const others = result.content.filter(({ type }) => type !== "text");
  return { ...result, content: [{ type: "text", text }, ...others] };
}
