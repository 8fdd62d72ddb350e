// A scripted reply in each API's form. CI compiles this file against the vendors' own types.
import type Anthropic from "@anthropic-ai/sdk";
import type OpenAI from "openai";

export interface ScriptedCall {
  name: string;
  input?: unknown;
  /** In place of `input`: the arguments as the model wrote them. */
  text?: string;
  id?: string;
  isFreeForm?: boolean;
  namespace?: string;
}

export interface ScriptedReply {
  thinking?: string;
  text?: string;
  calls?: ScriptedCall[];
  isCutOff?: boolean;
}

export interface Rendered {
  body: object;
  events: object[];
}

type Response = OpenAI.Responses.Response;
type ResponseEvent = OpenAI.Responses.ResponseStreamEvent;
type Unnumbered<Event> = Event extends unknown ? Omit<Event, "sequence_number"> : never;

export const USAGE = { input: 100, output: 10 };

const textOf = ({ input = {}, text = JSON.stringify(input) }: ScriptedCall): string => text;
const piecesOf = (text = ""): string[] => text.match(/.{1,6}/gsu) ?? [];

export function renderChat(reply: ScriptedReply, id: string): Rendered {
  const { text = null, calls = [], isCutOff } = reply;
  const head = { id: `chatcmpl-${id}`, created: 1, model: "scripted" };
  const toolCalls = calls.map((call, at) => ({
    id: call.id ?? `call_${id}_${at}`,
    type: "function" as const,
    function: { name: call.name, arguments: textOf(call) },
  }));
  const ending = calls.length > 0 ? "tool_calls" : "stop";
  const finish_reason = isCutOff ? "length" : ending;
  const usage = {
    prompt_tokens: USAGE.input,
    completion_tokens: USAGE.output,
    total_tokens: USAGE.input + USAGE.output,
  };
  const message: OpenAI.ChatCompletionMessage = { role: "assistant", content: text, refusal: null };
  if (calls.length > 0) message.tool_calls = toolCalls;
  const body: OpenAI.ChatCompletion = {
    ...head,
    object: "chat.completion",
    choices: [{ index: 0, message, finish_reason, logprobs: null }],
    usage,
  };
  const deltas: OpenAI.ChatCompletionChunk.Choice.Delta[] = [
    { role: "assistant", content: text === null ? null : "" },
    ...piecesOf(text ?? "").map((content) => ({ content })),
    ...toolCalls.flatMap(({ function: { name, arguments: written }, ...call }, index) => [
      { tool_calls: [{ index, ...call, function: { name, arguments: "" } }] },
      ...piecesOf(written).map((it) => ({ tool_calls: [{ index, function: { arguments: it } }] })),
    ]),
  ];
  const chunk = { ...head, object: "chat.completion.chunk" as const };
  const events: OpenAI.ChatCompletionChunk[] = [
    ...deltas.map((delta) => ({ ...chunk, choices: [{ index: 0, delta, finish_reason: null }] })),
    { ...chunk, choices: [{ index: 0, delta: {}, finish_reason }] },
    { ...chunk, choices: [], usage },
  ];
  return { body, events };
}

export function renderMessages(reply: ScriptedReply, id: string): Rendered {
  const { thinking, text, calls = [], isCutOff } = reply;
  const blocks: [Anthropic.ContentBlock, object, Anthropic.RawContentBlockDelta[]][] = [];
  if (thinking) {
    const signature = `signature_${id}`;
    const deltas = piecesOf(thinking).map((it) => ({
      type: "thinking_delta" as const,
      thinking: it,
    }));
    blocks.push([
      { type: "thinking", thinking, signature },
      { thinking: "", signature: "" },
      [...deltas, { type: "signature_delta", signature }],
    ]);
  }
  if (text) {
    const deltas = piecesOf(text).map((it) => ({ type: "text_delta" as const, text: it }));
    blocks.push([{ type: "text", text, citations: null }, { text: "" }, deltas]);
  }
  for (const [at, call] of calls.entries()) {
    const { name, input = call.text ?? {} } = call;
    blocks.push([
      {
        type: "tool_use",
        id: call.id ?? `toolu_${id}_${at}`,
        name,
        input,
        caller: { type: "direct" },
      },
      { input: {} },
      piecesOf(textOf(call)).map((it) => ({ type: "input_json_delta", partial_json: it })),
    ]);
  }
  const counts = {
    input_tokens: USAGE.input,
    output_tokens: USAGE.output,
    cache_creation_input_tokens: null,
    cache_read_input_tokens: null,
    server_tool_use: null,
    output_tokens_details: null,
  };
  const ending = calls.length > 0 ? "tool_use" : "end_turn";
  const stop = {
    stop_reason: isCutOff ? "max_tokens" : ending,
    stop_sequence: null,
    stop_details: null,
    container: null,
  } as const;
  const body: Anthropic.Message = {
    ...{
      id: `msg_${id}`,
      type: "message",
      role: "assistant",
      model: "scripted",
      ...stop,
      diagnostics: null,
    },
    content: blocks.map(([block]) => block),
    usage: {
      ...counts,
      cache_creation: null,
      inference_geo: null,
      service_tier: null,
      speed: null,
    },
  };
  const started = {
    ...body,
    content: [],
    stop_reason: null,
    usage: { ...body.usage, output_tokens: 1 },
  };
  const events: Anthropic.RawMessageStreamEvent[] = [
    { type: "message_start", message: started },
    ...blocks.flatMap(([block, empty, deltas], index): Anthropic.RawMessageStreamEvent[] => [
      { type: "content_block_start", index, content_block: { ...block, ...empty } },
      ...deltas.map((delta) => ({ type: "content_block_delta" as const, index, delta })),
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: stop, usage: { ...counts, input_tokens: null } },
    { type: "message_stop" },
  ];
  return { body, events };
}

type Part = [OpenAI.Responses.ResponseOutputItem, object, Unnumbered<ResponseEvent>[]];

function messagePart(text: string, id: string, output_index: number): Part {
  const at = { item_id: id, output_index, content_index: 0 };
  const part = { type: "output_text" as const, text, annotations: [] };
  return [
    { type: "message", id, role: "assistant", status: "completed", content: [part] },
    { content: [], status: "in_progress" },
    [
      { type: "response.content_part.added", ...at, part: { ...part, text: "" } },
      ...piecesOf(text).map((delta) => ({
        type: "response.output_text.delta" as const,
        ...{ ...at, delta, logprobs: [] },
      })),
      { type: "response.output_text.done", ...at, text, logprobs: [] },
      { type: "response.content_part.done", ...at, part },
    ],
  ];
}

function callPart(call: ScriptedCall, id: string, output_index: number): Part {
  const { name, namespace } = call;
  const [at, text] = [{ item_id: `fc_${id}`, output_index }, textOf(call)];
  const item = { id: at.item_id, call_id: call.id ?? `call_${id}`, name, namespace };
  if (call.isFreeForm) {
    const type = "response.custom_tool_call_input.delta" as const;
    return [
      { type: "custom_tool_call", ...item, input: text },
      { input: "" },
      [
        ...piecesOf(text).map((delta) => ({ type, ...at, delta })),
        { type: "response.custom_tool_call_input.done", ...at, input: text },
      ],
    ];
  }
  const type = "response.function_call_arguments.delta" as const;
  return [
    { type: "function_call", ...item, arguments: text, status: "completed" },
    { arguments: "", status: "in_progress" },
    [
      ...piecesOf(text).map((delta) => ({ type, ...at, delta })),
      { type: "response.function_call_arguments.done", ...at, arguments: text },
    ],
  ];
}

export function renderResponses(reply: ScriptedReply, id: string): Rendered {
  const { thinking, text, calls = [], isCutOff } = reply;
  const parts: Part[] = [];
  if (thinking) {
    const summary = [{ type: "summary_text" as const, text: thinking }];
    const item = { id: `rs_${id}`, summary, encrypted_content: `signature_${id}` };
    parts.push([{ type: "reasoning", ...item }, {}, []]);
  }
  if (text) parts.push(messagePart(text, `msg_${id}`, parts.length));
  for (const call of calls) parts.push(callPart(call, `${id}_${parts.length}`, parts.length));

  // The client adds `output_text`.
  const body: Omit<Response, "output_text"> = {
    ...{ id: `resp_${id}`, object: "response", created_at: 1, model: "scripted" },
    ...{ error: null, instructions: null, metadata: null, temperature: 1, top_p: 1 },
    ...{ parallel_tool_calls: true, tool_choice: "auto", tools: [], access_programs: null },
    status: isCutOff ? "incomplete" : "completed",
    incomplete_details: isCutOff ? { reason: "max_output_tokens" } : null,
    output: parts.map(([item]) => item),
    usage: {
      input_tokens: USAGE.input,
      input_tokens_details: { cached_tokens: 0, cache_write_tokens: 0 },
      output_tokens: USAGE.output,
      output_tokens_details: { reasoning_tokens: 0 },
      total_tokens: USAGE.input + USAGE.output,
    },
  };
  const response = body as Response;
  const started: Response = { ...response, status: "in_progress", output: [], usage: undefined };
  const events: Unnumbered<ResponseEvent>[] = [
    { type: "response.created", response: started },
    { type: "response.in_progress", response: started },
    ...parts.flatMap(([item, empty, inner], output_index): Unnumbered<ResponseEvent>[] => [
      { type: "response.output_item.added", output_index, item: { ...item, ...empty } },
      ...inner,
      { type: "response.output_item.done", output_index, item },
    ]),
    isCutOff ? { type: "response.incomplete", response } : { type: "response.completed", response },
  ];
  return { body, events: events.map((event, sequence_number) => ({ ...event, sequence_number })) };
}

export const RENDERERS = { chat: renderChat, messages: renderMessages, responses: renderResponses };
export type ApiName = keyof typeof RENDERERS;

/** Each event as it is sent. Chat Completions names none, and ends with a marker. */
export function toEventTexts(api: ApiName, events: object[]): string[] {
  const texts = events.map((event) => {
    const name = "type" in event ? `event: ${event.type}\n` : "";
    return `${name}data: ${JSON.stringify(event)}\n\n`;
  });
  return api === "chat" ? [...texts, "data: [DONE]\n\n"] : texts;
}

/** Calls of the Responses API whose results are not a function's, each with its refusal. */
export function callsWithOwnResults(
  reason: string,
): [OpenAI.Responses.ResponseOutputItem, OpenAI.Responses.ResponseInputItem][] {
  const call = { id: "item_1", call_id: "call_1", status: "completed" } as const;
  const action = { commands: ["ls"], max_output_length: null, timeout_ms: null };
  const outcome = { type: "exit", exit_code: 1 } as const;
  return [
    [
      { type: "shell_call", ...call, action, environment: null },
      {
        type: "shell_call_output",
        call_id: "call_1",
        output: [{ stdout: "", stderr: reason, outcome }],
      },
    ],
    [
      { type: "apply_patch_call", ...call, operation: { type: "delete_file", path: "a.txt" } },
      { type: "apply_patch_call_output", call_id: "call_1", status: "failed", output: reason },
    ],
    [
      {
        type: "mcp_approval_request",
        id: "item_1",
        name: "pay",
        arguments: "{}",
        server_label: "bank",
      },
      { type: "mcp_approval_response", approval_request_id: "item_1", approve: false, reason },
    ],
  ];
}
