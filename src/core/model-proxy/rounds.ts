/** One reply to the program. It takes another round of the model whenever none of its calls is released. */
import { toDenialResult } from "../protocol/decision.ts";
import { type JsonObject, stringOf } from "../protocol/json.ts";
import { LIMITS } from "../protocol/limits.ts";
import { badReply, type Conclusion, type ModelCall } from "./apis/api.ts";
import { addUsage } from "./apis/values.ts";
import type { CallOutcome } from "./calls.ts";
import type { Restored } from "./restore.ts";
import type { KeptEnd, Rewrite, StoredReply } from "./stored-reply.ts";
import { type History, keysOfReply, resultIdOf } from "./turns.ts";

const OUT_OF_ROUNDS = `The gateway ended this reply, because none of the model's tool calls was authorized in ${LIMITS.modelRounds} rounds.`;
const UNKNOWN_KIND = "The gateway withheld a tool call of a kind that it does not know.";
const UNDELIVERED = JSON.stringify(
  toDenialResult({ reason: "this call never reached the program, so it did not run" }),
);
const UNANSWERED = "the program sent no result, so it is not known whether the tool did its work";

interface Round {
  reply: JsonObject;
  /** The reply as the provider is shown it again. */
  items: JsonObject[];
  /** Less the calls of an unknown kind, which are left out of `items` too. */
  outcomes: CallOutcome[];
  /** The refusals of those, for a provider that keeps them all the same. */
  withheld: JsonObject[];
}

export interface Concluded {
  conclusion: Conclusion;
  /** What the program gets. */
  reply: JsonObject;
  stored: StoredReply;
}

export class Rounds {
  readonly #history: History;
  readonly #restored: Restored;
  readonly #rounds: Round[] = [];

  constructor(history: History, restored: Restored) {
    this.#history = history;
    this.#restored = restored;
  }

  callsOf(reply: JsonObject): ModelCall[] {
    const { api } = this.#history;
    const calls = api.itemsOf(reply).flatMap(api.callsOf);
    if (calls.length <= LIMITS.replyCalls) return calls;
    throw badReply(`sent a reply past the limit of ${LIMITS.replyCalls} tool calls`);
  }

  add(reply: JsonObject, all: CallOutcome[]): void {
    const { api, body } = this.#history;
    const known = api.itemsOf(api.filterCalls(reply, ({ kind }) => kind !== "unknown"));
    const items = api.storage?.repeatable(body.json, known) ?? known;
    const outcomes = all.filter(({ call }) => call.kind !== "unknown");
    const withheld = all
      .filter(({ call }) => call.kind === "unknown")
      .map((it) => this.#refusalOf(it))
      .filter((it) => it !== null);
    this.#rounds.push({ reply, items, outcomes, withheld });
  }

  /**
   * What to store of a round that the provider has appended to its history, in case the program never
   * gets a reply. `results` are those of its calls, as far as they are known.
   */
  undelivered(calls: ModelCall[], results: (string | undefined)[]): StoredReply | undefined {
    const { api, body, kept } = this.#history;
    const keys = (kept?.grows && api.storage?.keysOf(body.json, {})) || [];
    if (keys.length === 0) return undefined;
    const owed = calls.map((call, at) => api.refusalOf(call, results[at] ?? UNDELIVERED));
    return { keys, calls: [], keptEnd: { owed, answered: this.#answered() } };
  }

  /** What to send the provider next. Undefined once the reply is complete. */
  nextRequest(): JsonObject | undefined {
    const { api, body, kept } = this.#history;
    const { items } = this.#restored;
    const last = this.#rounds.at(-1);
    if (!last) return { ...body.json, [api.historyField]: this.#asWritten(items) };
    if (!isAllRefused(last) || this.#rounds.length >= LIMITS.modelRounds) return undefined;
    const next = kept?.grows
      ? [...this.#refusalsOf(last), ...last.withheld]
      : [...items, ...this.#rounds.flatMap((it) => [...it.items, ...this.#refusalsOf(it)])];
    return { ...api.withoutForcedCall(body.json), [api.historyField]: next };
  }

  /** `onlyLast`: the reply must be JSON, which two rounds' texts together would not be. */
  async conclude(onlyLast: boolean): Promise<Concluded> {
    const { api, body, turns, end } = this.#history;
    const last = this.#rounds.at(-1);
    if (!last) throw new Error("a reply was concluded before its first round");
    const released = last.outcomes.filter((it) => it.is === "released");
    const withheld = last.withheld.length > 0 && released.length === 0 ? UNKNOWN_KIND : undefined;
    const replies = this.#rounds.map(({ reply }) => api.filterCalls(reply, () => false));
    // A stream's opening has already given the first round's id.
    const opened = api.isOpening && { id: replies[0]?.id ?? null };
    const conclusion: Conclusion = {
      rounds: onlyLast ? [{ ...replies.at(-1), ...opened }] : replies,
      calls: released.map(({ call, text }) =>
        text === call.text ? call.source : api.withText(call, text),
      ),
      closing: isAllRefused(last) ? OUT_OF_ROUNDS : withheld,
      usage: this.#rounds.map(({ reply }) => reply.usage).reduce(addUsage),
    };
    const reply = api.compose(conclusion);

    // A reply that directly follows another becomes one turn with it, in a history of separate items.
    const turn = turns.at(-1);
    const joined =
      api.splitsReplies && turn?.reply.length && turn.following.length === 0 ? turn : undefined;
    const shown = api.itemsOf(reply);
    const keys = await keysOfReply(
      this.#history,
      [...(joined?.reply ?? []), ...shown],
      joined?.start ?? end,
    );
    const ownKeys = keys.calls.slice(keys.calls.length - released.length);
    const isAsGiven =
      this.#rounds.length === 1 &&
      JSON.stringify(shown) === JSON.stringify(api.itemsOf(last.reply)) &&
      (!joined || joined.reply === this.#restored.lastReply);
    const stored: StoredReply = {
      keys: [keys.position, ...keys.contents, ...(api.storage?.keysOf(body.json, reply) ?? [])],
      calls: released.map(({ call: { id }, attempt, redact, edit }, at) => ({
        key: ownKeys[at]?.key ?? "",
        ...{ id, attempt, redact, edit },
      })),
      rewrite: isAsGiven
        ? undefined
        : JSON.stringify(this.#rewriteOf(last, conclusion, joined !== undefined)),
      keptEnd: api.storage && this.#keptEndOf(last),
    };
    return { conclusion, reply, stored };
  }

  /** A program that lost a reply cannot go back to before it, in a history that grows. */
  #keptEndOf({ outcomes, withheld }: Round): KeptEnd {
    const { api, kept } = this.#history;
    if (!kept?.grows) return { owed: withheld, answered: [] };
    const released = outcomes.flatMap(({ is, call }) => (is === "released" ? call : []));
    return {
      owed: [...withheld, ...released.map((call) => api.refusalOf(call, UNANSWERED))],
      // Models reuse ids.
      answered: this.#answered().filter((id) => !released.some((call) => call.id === id)),
    };
  }

  #answered(): string[] {
    const items = this.#history.turns[0]?.following ?? [];
    return items.flatMap((it) => resultIdOf(this.#history, it) ?? []).slice(0, LIMITS.replyCalls);
  }

  #rewriteOf(last: Round, { closing }: Conclusion, isJoined: boolean): Rewrite {
    const { api, body } = this.#history;
    const before = isJoined ? body.expand(this.#restored.lastReply, LIMITS.replyLength) : [];
    const earlier = this.#rounds
      .slice(0, -1)
      .flatMap((it) => [...it.items, ...this.#refusalsOf(it)]);
    return {
      items: [...(before ?? []), ...earlier, ...last.items],
      unsent: closing ? [...this.#refusalsOf(last), api.messageOf(closing)] : [],
      results: closing ? [] : last.outcomes.map((outcome) => this.#refusalOf(outcome)),
      lastReplyId: stringOf(last.reply.id),
    };
  }

  #refusalOf(outcome: CallOutcome): JsonObject | null {
    return outcome.is === "refused"
      ? this.#history.api.refusalOf(outcome.call, outcome.result)
      : null;
  }

  #refusalsOf({ outcomes }: Round): JsonObject[] {
    return this.#history.api.withResults(
      [],
      outcomes.map((it) => this.#refusalOf(it)).filter((it) => it !== null),
    );
  }

  /** A history that was written as one string, or left out, stays so unless something was added. */
  #asWritten(items: JsonObject[]): JsonObject[string] {
    const { api, body, turns } = this.#history;
    const written = body.json[api.historyField];
    const isUnchanged = items.length === turns[0]?.following.length;
    return Array.isArray(written) || !isUnchanged ? items : (written as JsonObject[string]);
  }
}

function isAllRefused({ outcomes }: Round): boolean {
  return outcomes.length > 0 && outcomes.every(({ is }) => is === "refused");
}
