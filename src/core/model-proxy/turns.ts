/**
 * Finds the gateway's replies in a program's history. Programs reshape their copies, so a reply is
 * known by keys that survive that:
 *
 * - its position: a running digest of the texts and tool names up to and including it;
 * - its content, for a history that has been trimmed: each call's id, tool and input, or else its text
 *   with the message that it answered;
 * - the ids under which the provider stores it.
 */
import canonicalize from "canonicalize";
import { type JsonObject, stringOf } from "../protocol/json.ts";
import type { KeptHistory, ModelApi, ModelCall } from "./apis/api.ts";
import { textsOf } from "./apis/values.ts";
import type { LargeJson } from "./large-json.ts";
import type { RecalledReply } from "./stored-reply.ts";

/** Past this size, a text or a call is not read for its key. */
const READ_BYTES = 1024 * 1024;

/** Each digest takes time, so short texts wait for that of their reply. */
const TRAIL_LENGTH = 16_384;

export type Digest = (text: string) => Promise<string>;

/** A place in a history. */
export interface Position {
  /** The digest of what came earlier, followed by the texts since. */
  trail: string;
  /** The last message of the user's before it. */
  prompt: string;
}

export interface KeyedCall extends Pick<ModelCall, "id" | "tool"> {
  key: string;
  /** The item that has it. */
  item: JsonObject;
}

export interface ReplyKeys {
  position: string;
  contents: string[];
  calls: KeyedCall[];
}

/** A reply as the program has it, and what follows it up to the next. */
export interface Turn extends ReplyKeys {
  start: Position;
  reply: JsonObject[];
  following: JsonObject[];
}

export interface History {
  api: ModelApi;
  body: LargeJson;
  digest: Digest;
  kept: KeptHistory | undefined;
  /** The first has no reply, or stands for the last reply of a kept history. */
  turns: Turn[];
  end: Position;
}

type Reader = Pick<History, "api" | "body" | "digest">;

export async function readHistory(reader: Reader): Promise<History> {
  const { api, body, digest } = reader;
  const kept = api.storage?.keptHistoryOf(body.json);
  let end: Position = { trail: kept?.key ?? "", prompt: "" };
  const turns: Turn[] = [];
  for (const { reply, following } of split(api, api.historyOf(body.json))) {
    const keys =
      reply.length > 0
        ? await keysOfReply(reader, reply, end)
        : { position: end.trail, contents: [], calls: [] };
    turns.push({ ...keys, start: end, reply, following });
    end = { ...end, trail: keys.position };
    for (const item of following) {
      // Instructions often hold the date, and programs shorten old results.
      if (api.roleOf(item) === "instructions" || api.resultsOf(item).includes(item)) continue;
      const prompt = textOf(body, item);
      if (prompt === "") continue;
      const trail = `${end.trail} ${prompt}`;
      end = { trail: trail.length > TRAIL_LENGTH ? await digest(trail) : trail, prompt };
    }
  }
  return { ...reader, kept, turns, end };
}

function split(api: ModelApi, items: JsonObject[]): Pick<Turn, "reply" | "following">[] {
  let turn: Pick<Turn, "reply" | "following"> = { reply: [], following: [] };
  const turns = [turn];
  for (const item of items) {
    if (api.roleOf(item) !== "reply") {
      turn.following.push(item);
    } else if (api.splitsReplies && turn.reply.length > 0 && turn.following.length === 0) {
      turn.reply.push(item);
    } else {
      turn = { reply: [item], following: [] };
      turns.push(turn);
    }
  }
  return turns;
}

export async function keysOfReply(
  { api, body, digest }: Reader,
  items: JsonObject[],
  start: Position,
): Promise<ReplyKeys> {
  const calls: KeyedCall[] = [];
  for (const item of items) {
    for (const call of callsIn({ api, body }, item)) {
      const { id, tool } = call;
      calls.push({
        id,
        tool,
        item,
        key: await digest(JSON.stringify([id, tool, inputKeyOf(call)])),
      });
    }
  }
  // Programs join and trim a reply's texts in their own ways.
  const text = items.map((item) => textOf(body, item).replace(/\s+/g, "")).join("");
  const position = await digest(JSON.stringify([start.trail, text, calls.map(({ tool }) => tool)]));
  const references = items.flatMap((item) => api.storage?.referenceOf(item) ?? []);
  const own =
    calls.length > 0
      ? calls.map(({ key }) => key)
      : [await digest(JSON.stringify([start.prompt, text]))];
  return { position, contents: [...references, ...own], calls };
}

export function callsIn({ api, body }: Omit<Reader, "digest">, item: JsonObject): ModelCall[] {
  const calls = api.callsOf(item);
  const whole = calls.length > 0 ? body.expand(item, READ_BYTES) : undefined;
  return whole && whole !== item ? api.callsOf(whole) : calls;
}

/** The id of the call that an item answers, if the item is a result. */
export function resultIdOf({ api, body }: Reader, item: JsonObject): string | undefined {
  if (!api.resultsOf(item).includes(item)) return undefined;
  return body.expand(stringOf(item[api.resultFields.id]), READ_BYTES) || undefined;
}

function textOf(body: LargeJson, { content }: JsonObject): string {
  return (body.expand(textsOf(content), READ_BYTES) ?? []).join("");
}

function inputKeyOf({ text, kind }: ModelCall): string {
  try {
    return (kind === "function" && canonicalize(JSON.parse(text || "{}"))) || text;
  } catch {
    return text;
  }
}

/** The keys to look up, of the newest turn first. */
export function keysOf({ turns }: History): string[] {
  const keys = turns.toReversed().flatMap(({ position, contents }) => [position, ...contents]);
  return [...new Set(keys)].filter((key) => key !== "");
}

/** The stored reply of each turn that has one. `replies` come newest first. */
export function matchReplies(
  { turns }: History,
  replies: RecalledReply[],
): Map<Turn, RecalledReply> {
  const byKey = new Map<string, Set<RecalledReply>>();
  for (const reply of replies) {
    for (const key of reply.keys) byKey.set(key, (byKey.get(key) ?? new Set()).add(reply));
  }
  const matches = new Map<Turn, RecalledReply>();
  function take(turn: Turn, reply: RecalledReply, keys: string[]): void {
    matches.set(turn, reply);
    for (const key of keys) byKey.get(key)?.delete(reply);
  }

  for (const turn of turns) {
    const atPosition = [...(byKey.get(turn.position) ?? [])];
    const isSame = ({ keys }: RecalledReply): boolean =>
      turn.contents.some((it) => keys.includes(it));
    const reply = atPosition.find(isSame) ?? atPosition[0];
    if (reply) take(turn, reply, reply.keys);
  }
  // Trimming removes the oldest turns, so replies with the same content are paired from the end.
  for (const turn of turns.toReversed()) {
    if (matches.has(turn)) continue;
    const [reply] = turn.contents.flatMap((key) => byKey.get(key)?.values().next().value ?? []);
    if (reply) take(turn, reply, turn.contents);
  }
  return matches;
}
