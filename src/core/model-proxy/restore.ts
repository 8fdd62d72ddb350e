/** Turns the program's history into the provider's, the same way in every request. */
import { type Json, type JsonObject, parseJson } from "../protocol/json.ts";
import { objectsIn } from "../protocol/transcript.ts";
import type { ModelApi } from "./apis/api.ts";
import { type CallPair, type ResultPolicy, Results } from "./results.ts";
import type { RecalledReply, ReleasedCall, ReportedResult, Rewrite } from "./stored-reply.ts";
import { type History, type KeyedCall, matchReplies, resultIdOf, type Turn } from "./turns.ts";

export interface Restored {
  items: JsonObject[];
  /** The provider's form of the last turn's reply. */
  lastReply: JsonObject[];
  reports: ReportedResult[];
  /** The history has somebody else's text, which no release has accounted for. */
  isUntrusted: boolean;
}

interface MatchedTurn extends Pick<Turn, "reply" | "following" | "calls"> {
  stored: RecalledReply | undefined;
}

export function restore(
  history: History,
  replies: RecalledReply[],
  policy: ResultPolicy,
): Restored {
  const { api, body, kept } = history;
  const results = new Results(history, policy);
  const turns = matchedTurnsOf(history, replies);
  const owed = joinKeptEnd(history, turns);
  let lastReply: JsonObject[] = [];

  const items = turns.flatMap((turn) => {
    const { reply, following, calls, stored } = turn;
    const released = results.take(following, stored, pair(calls, stored?.calls ?? []));
    lastReply = reply;
    // A copy that lacks some of the calls has no results for them, so the provider would refuse the reply.
    const isWhole = calls.length === 0 || calls.length === stored?.calls.length;
    if (!stored?.rewrite || !isWhole) return [...reply, ...following];

    const rewrite = parseJson(stored.rewrite, "a stored reply", "keep") as Json & Rewrite;
    const isKept = reply.length === 0;
    if (isKept) api.storage?.continueFrom(body.json, rewrite.lastReplyId);
    lastReply = [...(isKept ? [] : rewrite.items), ...rewrite.unsent];
    moveCacheMarkers(reply, lastReply);
    return [...lastReply, ...withRefusals(api, following, rewrite, stored.calls, released)];
  });
  const isUnknownHistory = kept !== undefined && !turns[0]?.stored;
  const isUntrusted = results.isUntrusted || (isUnknownHistory && policy.of(undefined).isUntrusted);
  return { items: [...owed, ...items], lastReply, reports: results.reports, isUntrusted };
}

/** Removes the results that the provider already keeps, in place, and returns those that it still lacks. */
function joinKeptEnd(history: History, turns: MatchedTurn[]): JsonObject[] {
  const [first] = turns;
  if (!history.kept || !first?.stored?.keptEnd) return [];
  const { owed, answered } = first.stored.keptEnd;
  const idOf = (item: JsonObject): string | undefined => resultIdOf(history, item);
  first.following = first.following.filter((item) => !answered.includes(idOf(item) ?? ""));
  const given = new Set(
    turns.flatMap(({ following }) => following.flatMap((it) => idOf(it) ?? [])),
  );
  return owed.filter((result) => !given.has(idOf(result) ?? ""));
}

/** A program may put each result right after its call, which splits one reply into several turns. */
function matchedTurnsOf(history: History, replies: RecalledReply[]): MatchedTurn[] {
  const matches = matchReplies(history, replies);
  const turns: MatchedTurn[] = [];
  for (const turn of history.turns) {
    const stored = matches.get(turn);
    const last = turns.at(-1);
    if (stored?.rewrite && last?.stored === stored) {
      last.reply = [...last.reply, ...turn.reply];
      last.following = [...last.following, ...turn.following];
      last.calls = [...last.calls, ...turn.calls];
    } else {
      turns.push({ ...turn, stored });
    }
  }
  return turns;
}

/** Pairs calls by their keys, or else by their order, since a program may change an id or an input. */
function pair(copies: KeyedCall[], released: ReleasedCall[]): CallPair[] {
  if (copies.length === 0) return released.map((call) => ({ released: call }));
  const unpaired = [...released];
  const pairs = copies.map((copy): CallPair => {
    const at = unpaired.findIndex(({ key }) => key === copy.key);
    return { copy, released: at === -1 ? undefined : unpaired.splice(at, 1)[0] };
  });
  if (copies.length !== released.length) return pairs;
  return pairs.map((it) => ({ ...it, released: it.released ?? unpaired.shift() }));
}

/** The results in the order of the provider's calls, and under the ids that it gave them. */
function withRefusals(
  api: ModelApi,
  following: JsonObject[],
  { results }: Rewrite,
  calls: ReleasedCall[],
  released: ReadonlyMap<ReleasedCall, JsonObject>,
): JsonObject[] {
  const others = new Set(following.flatMap(api.resultsOf));
  const waiting = [...calls];
  const ordered = results.flatMap((refusal): JsonObject[] => {
    const call = refusal ? undefined : waiting.shift();
    const result = call && released.get(call);
    if (!result) return refusal ? [refusal] : [];
    others.delete(result);
    return [{ ...result, [api.resultFields.id]: call.id }];
  });
  return ordered.length > 0 ? api.withResults(following, [...ordered, ...others]) : following;
}

/** The program's cache markers must stand where it put them, also on a reply that is replaced. */
function moveCacheMarkers(copy: JsonObject[], items: JsonObject[]): void {
  const last = items.at(-1);
  const marked = copy.flatMap((item) => [item, ...partsOf(item)]).filter((it) => it.cache_control);
  if (!last) return;
  for (const { id, type, role, cache_control: marker = null } of marked) {
    const alike = items.flatMap(partsOf).filter((part) => part.type === type);
    const target = role ? last : (alike.find((it) => id && it.id === id) ?? alike.at(-1));
    if (target) target.cache_control = marker;
    else if (typeof last.content === "string") {
      last.content = [{ type: "text", text: last.content, cache_control: marker }];
    }
  }
}

function partsOf({ content, tool_calls: calls }: JsonObject): JsonObject[] {
  return [...objectsIn(content), ...objectsIn(calls)];
}
