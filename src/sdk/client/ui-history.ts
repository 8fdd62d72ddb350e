/** What a chat's own messages say about its runs. */
import type { Json, JsonObject } from "../../core/protocol/json.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import {
  lastUserText,
  type Transcript,
  type TranscriptRun,
} from "../../core/protocol/transcript.ts";
import { isDropped, randomId } from "./outbox.ts";
import type { CallPart, OutgoingMessage, Turn } from "./types.ts";
import {
  approvalOf,
  descriptorOf,
  isUnsettled,
  type Messages,
  partsOf,
  withOutcome,
} from "./ui-parts.ts";

const UNFINISHED = /^(streaming|input-|approval-)/;

/** Whether the last message shows an answer whose call has no outcome yet. */
export function awaitsOutcome(messages: Messages): boolean {
  return partsOf(messages.at(-1)).some(({ state }) => state === "approval-responded");
}

/** The gateway's id for a message starts with the chat's own, so that it is found after a reload. */
export function outgoingIdOf(message: { id: string }): string {
  const id = `${message.id}:${randomId()}`;
  return id.length > LIMITS.idLength ? randomId() : id;
}

/** The messages, without those that a stop dropped. The model must not be given them later. */
export function withoutDropped<Message extends { id: string }>(
  messages: Message[],
  outbox: readonly OutgoingMessage[],
): Message[] {
  const ids = new Set(outbox.filter(isDropped).map(({ id }) => id.replace(/:[^:]*$/, "")));
  const kept = messages.filter(({ id }) => !ids.has(id));
  return kept.length === messages.length ? messages : kept;
}

/** The messages, with what the transcript knows of the calls that they leave unsettled. */
export function withOutcomes<Message extends Messages[number]>(
  messages: Message[],
  turns: readonly Turn[],
): Message[] {
  const ended = turns.filter(({ state }) => state !== "running");
  if (ended.length === 0) return messages;
  const next = messages.map((message) => {
    const parts = partsOf(message);
    if (!parts.some(isUnsettled)) return message;
    const calls = callsOfReply(message, ended);
    const settled = parts.map((part) => {
      const call = isUnsettled(part) && calls.find((call) => isPartOf(part, call));
      return call && !call.deferred ? withOutcome(part, call) : part;
    });
    const isSame = settled.every((part, index) => part === parts[index]);
    return isSame ? message : { ...message, parts: settled };
  });
  return next.every((message, index) => message === messages[index]) ? messages : next;
}

/** Models reuse ids, so a reply's run is known by the message's id or by one of its approvals. */
function callsOfReply(message: Messages[number], turns: readonly Turn[]): CallPart[] {
  const asked = partsOf(message).flatMap((part) => approvalOf(part)?.id ?? []);
  return turns.flatMap(({ runId, parts }) => {
    const calls = parts.filter((part) => part.type === "call");
    const isAsked = calls.some(({ authorizationId = "" }) => asked.includes(authorizationId));
    return isAsked || runId === message.id ? calls : [];
  });
}

function isPartOf(part: JsonObject, call: CallPart): boolean {
  const approval = approvalOf(part);
  if (approval) return approval.id === call.authorizationId;
  // A call that never reached the gateway reads as denied there, but may be the page's own to answer.
  if (!call.authorizationId && (call.verdict || !call.result)) return false;
  const isSameInput = JSON.stringify(part.input) === JSON.stringify(call.input);
  return isSameInput && part.toolCallId === call.toolCallId;
}

/** The run under way, or else the one that `saved` shows only the start of. */
export function runToResume(transcript: Transcript, saved: Messages): TranscriptRun | undefined {
  // No message of this chat started a resumed run. It is added by `withDeferred` once it has ended.
  const relayed = transcript.runs.filter(({ kind, resumed }) => kind === "relayed" && !resumed);
  const open = relayed.find(({ state }) => state === "open");
  if (open) return open;

  const parts = partsOf(saved.at(-1));
  const isUnfinished = (part: JsonObject): boolean =>
    UNFINISHED.test(String(part.state)) && !descriptorOf(part)?.deferred;
  const isCutOff = parts.length === 0 || parts.some(isUnfinished);
  if (saved.length === 0 || !(isCutOff || saved.at(-1)?.role === "user")) return undefined;
  const asked = parts.flatMap((part) => approvalOf(part)?.id ?? []);
  const prompt = lastUserText(saved.filter(({ role }) => role === "user") as unknown as Json);
  const { messages } = transcript;
  const call = messages.find(
    (it) => it.role === "tool" && asked.includes(it.authorizationId ?? ""),
  );
  const start = messages.findLast((it) => it.role === "user" && it.text === prompt);
  const runId = call?.role === "tool" ? (call.rootRunId ?? call.runId) : start?.runId;
  return relayed.find((run) => run.runId === runId);
}
