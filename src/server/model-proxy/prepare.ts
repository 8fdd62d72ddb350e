/** Makes the provider's request out of the program's: hides tools, and restores the history. */

import type { ModelApi } from "../../core/model-proxy/apis/api.ts";
import type { Arrival, Offer } from "../../core/model-proxy/exchanges.ts";
import type { LargeJson } from "../../core/model-proxy/large-json.ts";
import { restore } from "../../core/model-proxy/restore.ts";
import { resultPolicyOf } from "../../core/model-proxy/results.ts";
import { Rounds } from "../../core/model-proxy/rounds.ts";
import { type History, keysOf, readHistory } from "../../core/model-proxy/turns.ts";
import type { Agent } from "../../core/policy/agent.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { idSchema } from "../../core/protocol/parse.ts";
import { sha256 } from "../../core/protocol/text.ts";
import { conversationOf } from "../conversation/client.ts";
import type { RunSource } from "../conversation/exchanges.ts";
import { loadPolicyContext } from "../db/policy-cache.ts";
import type { Env } from "../settings/settings.ts";
import { toBytes } from "./provider.ts";

/** The conversation that a request belongs to. */
export interface Place {
  conversationId: string;
  source: RunSource;
  /** Set if the program names no thread. It makes a reply findable by its keys. */
  fileReply?(keys: string[]): Promise<void>;
}

export interface ModelRequest {
  env: Env;
  agent: Agent;
  api: ModelApi;
  body: LargeJson;
  /** `keys` are those of the replies in its history, newest first. */
  locate(keys: string[]): Promise<Place>;
}

export interface Prepared extends Omit<ModelRequest, "locate"> {
  place: Place;
  historyKey(): Promise<string>;
  arrival: Arrival;
  rounds: Rounds;
}

export async function prepare({ locate, ...request }: ModelRequest): Promise<Prepared> {
  const { env, agent, api, body } = request;
  api.check(body.json);
  const offers = offersIn(request);
  const history = await readHistory({ api, body, digest });
  const keys = keysOf(history);
  const place = await locate(keys);
  const of = "runId" in place.source ? place.source.runId : place.source.caller.identity;
  const { identity, replies, listing } = await conversationOf(env, place).retrying((it) =>
    it.recall({ of, agent: agent.name, keys, offers }),
  );
  api.keepTools(body.json, new Set(listing.names));
  const policy = resultPolicyOf(await loadPolicyContext(env, identity), agent);
  const restored = restore(history, replies, policy);
  const { reports, isUntrusted } = restored;
  return {
    ...request,
    place,
    historyKey: () => historyKeyOf(history, offers),
    arrival: { offered: offers.map(({ name }) => name), listing, reports, isUntrusted },
    rounds: new Rounds(history, restored),
  };
}

function offersIn({ api, body }: Pick<ModelRequest, "api" | "body">): Offer[] {
  const tools = api.toolsOf(body.json);
  if (tools.length > LIMITS.offeredTools) {
    const message = `the request has more than the limit of ${LIMITS.offeredTools} tools`;
    throw new CountersignError("too_large", message);
  }
  return tools.map(({ name, runsAtProvider }) => {
    const isName = idSchema.safeParse(name).success;
    if (isName && body.expand(name, 0) === name) return { name, runsAtProvider };
    const message = `each tool needs a name of at most ${LIMITS.idLength} characters`;
    throw new CountersignError("invalid_input", message);
  });
}

/** Covers all that the model reads, since requests that run side by side may differ only in an image or a system prompt. */
async function historyKeyOf({ api, body, kept }: History, offers: Offer[]): Promise<string> {
  // The provider is told that the waiting calls did not run, so any later request must take them over.
  if (kept?.grows) return digest(kept.key);
  const { system = null, instructions = null, [api.historyField]: items = null } = body.json;
  const read = [kept?.key ?? null, system, instructions, items, offers.map(({ name }) => name)];
  const stream = new crypto.DigestStream("SHA-256");
  const writer = stream.getWriter();
  for (const bytes of toBytes(body.serialize(read))) await writer.write(bytes);
  await writer.close();
  return new Uint8Array(await stream.digest).toHex();
}

/** Half of SHA-256 is plenty to tell one conversation's replies apart. */
async function digest(text: string): Promise<string> {
  return (await sha256(text)).subarray(0, 16).toHex();
}
