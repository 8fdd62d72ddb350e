/** Keeps a chat's messages up to date with its deferred calls, which outlive the replies that show them. */
import { PENDING_RESULT } from "../../core/protocol/decision.ts";
import type { JsonObject } from "../../core/protocol/json.ts";
import type { CallPart, ConversationSnapshot, PendingQuestion, Turn } from "./types.ts";
import {
  approvalOf,
  descriptorOf,
  isUnsettled,
  type Messages,
  partsOf,
  withOutcome,
} from "./ui-parts.ts";

type Known = Pick<ConversationSnapshot, "turns" | "pending">;

interface Placed {
  turn: Turn;
  call: CallPart;
}

/** Whether some deferred call is yet to be answered, to be claimed, or to finish its run. */
export function hasDeferredWork(turns: readonly Turn[]): boolean {
  const calls = callsIn(turns);
  return calls.some(({ call }) => {
    if (call.deferred !== "released") return call.deferred !== undefined && !call.verdict;
    return findClaim(calls, call)?.turn.state === "running";
  });
}

/**
 * The messages, with each deferred call's part as it stands. Once a call has run, its part gets the
 * result, and the rest of the turn that was resumed for it is added as a message.
 */
export function withDeferred<Message extends Messages[number]>(
  messages: Message[],
  known: Known,
): Message[] {
  const calls = callsIn(known.turns);
  if (!calls.some(({ call }) => call.deferred)) return messages;
  const all = messages.flatMap(partsOf);
  const lastPartOf = new Map(all.map((part) => [approvalOf(part)?.id, part]));
  const resumed = new Set<Turn>();

  function update(part: JsonObject): JsonObject {
    const call = isUnsettled(part) ? findDeferred(calls, part) : undefined;
    if (!call) return part;
    const claim = findClaim(calls, call);
    if (!claim || claim.turn.state === "running") return asDeferred(part, call, known.pending);
    // The call ran once, so only one of the parts that joined it shows the result.
    if (lastPartOf.get(approvalOf(part)?.id) !== part) {
      return withOutcome(part, { ...call, result: { output: PENDING_RESULT, isError: true } });
    }
    if (claim.turn.resumed && part.state !== "output-error") resumed.add(claim.turn);
    return withOutcome(part, claim.call);
  }

  let next = messages.map((message) => {
    const parts = partsOf(message);
    const updated = parts.map(update);
    const isSame = updated.every((part, index) => part === parts[index]);
    return isSame ? message : { ...message, parts: updated };
  });
  for (const turn of resumed) next = withTurn(next, turn, known);
  const isSame = next.every((message, index) => message === messages[index]);
  return isSame ? messages : next;
}

function callsIn(turns: readonly Turn[]): Placed[] {
  return turns.flatMap((turn) =>
    turn.parts.flatMap((call) => (call.type === "call" ? [{ turn, call }] : [])),
  );
}

/** A request that was asked again has a new id, so the part is also known by where it was made. */
function findDeferred(calls: Placed[], part: JsonObject): CallPart | undefined {
  const { runId, toolCallId } = descriptorOf(part) ?? {};
  const deferred = calls.filter(({ call }) => call.deferred);
  const found =
    deferred.find(({ call }) => call.authorizationId === approvalOf(part)?.id) ??
    deferred.find(({ turn, call }) => turn.runId === runId && call.toolCallId === toolCallId);
  return found?.call;
}

function findClaim(calls: Placed[], { authorizationId }: CallPart): Placed | undefined {
  return calls.find(
    ({ call }) =>
      call.authorizationId === authorizationId && !call.deferred && call.verdict?.allowed !== false,
  );
}

function asDeferred(
  part: JsonObject,
  call: CallPart,
  pending: readonly PendingQuestion[],
): JsonObject {
  if (call.deferred === "denied") return withOutcome(part, call);
  const { authorizationId: id = "", input } = call;
  const request = pending.find(({ authorizationId }) => authorizationId === id);
  const shown = descriptorOf(part);
  const state = call.deferred === "pending" ? "approval-requested" : "approval-responded";
  const isCurrent =
    !request ||
    (shown?.authorizationId === id && `${shown.approvedBy}` === `${request.approvedBy}`);
  if (part.state === state && approvalOf(part)?.id === id && isCurrent) return part;
  const descriptor = (request as JsonObject | undefined) ?? shown;
  const approval = { id, ...(descriptor && { descriptor }) };
  return {
    ...part,
    input,
    state,
    approval: call.deferred === "pending" ? approval : { ...approval, approved: true },
  };
}

/** Adds a resumed turn where it happened, less the calls that it claimed: those have their parts. */
function withTurn<Message extends Messages[number]>(
  messages: Message[],
  turn: Turn,
  { turns, pending }: Known,
): Message[] {
  const shown = new Set(messages.flatMap(partsOf).flatMap((part) => approvalOf(part)?.id ?? []));
  const parts = turn.parts.flatMap((part): JsonObject[] => {
    if (part.type === "text") return [{ type: "text", text: part.text, state: "done" }];
    if (part.agent || shown.has(part.authorizationId ?? "")) return [];
    const bare = { type: `tool-${part.tool}`, toolCallId: part.toolCallId };
    return [part.deferred ? asDeferred(bare, part, pending) : withOutcome(bare, part)];
  });
  if (parts.length === 0 || messages.some(({ id }) => id === turn.runId)) return messages;
  const later = turns.slice(turns.indexOf(turn)).filter(({ prompt }) => prompt !== undefined);
  const prompts = messages.flatMap(({ role }, index) => (role === "user" ? [index] : []));
  const at = (later.length > 0 && prompts.slice(1).at(-later.length)) || messages.length;
  const message = { id: turn.runId, role: "assistant", parts: [{ type: "step-start" }, ...parts] };
  return messages.toSpliced(at, 0, message as unknown as Message);
}
