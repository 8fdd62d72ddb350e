/** Brings a tenant's Slack messages up to date. No decision waits for it. */
import type { CompiledBundle } from "../../../core/policy/compile.ts";
import type { SlackChannel } from "../../../core/policy/spec.ts";
import { identityIn } from "../../../core/protocol/membership.ts";
import { currentBundle } from "../../db/policy-cache.ts";
import { retryAt } from "../../durable/outbox.ts";
import { SingleFlight } from "../../durable/single-flight.ts";
import { logFailure } from "../../log.ts";
import type { Env } from "../../settings/settings.ts";
import { findRecipients } from "../recipients.ts";
import { callSlack, linkFromSlack, SlackError } from "./api.ts";
import { renderMessage, renderRemark } from "./message.ts";
import {
  type DuePost,
  GIVE_UP_AFTER_MS,
  type Post,
  type SentMessage,
  type SlackPosts,
} from "./posts.ts";

const LONGEST_RETRY_MS = 300_000;
const NO_PREVIEWS = { unfurl_links: false, unfurl_media: false };

/** One message's place: an entry of the bundle's `channels`, and a Slack channel or user there. */
interface Place {
  name: string;
  channel: SlackChannel;
  address: string;
  /** Somebody there is still to answer. */
  isAwaited: boolean;
}

export class SlackSender {
  readonly #env: Env;
  readonly #kv: SyncKvStorage;
  readonly #posts: SlackPosts;
  readonly #drains = new SingleFlight(() => this.#sendDue());

  constructor(env: Env, kv: SyncKvStorage, posts: SlackPosts) {
    this.#env = env;
    this.#kv = kv;
    this.#posts = posts;
  }

  drain(): Promise<void> {
    return this.#drains.run();
  }

  async #sendDue(): Promise<void> {
    const posts = this.#posts;
    for (let due = posts.nextDue(Date.now()); due; due = posts.nextDue(Date.now())) {
      const { changedAt, outcome } = due.post;
      const retries = await this.#send(due).catch((error: unknown) => {
        logFailure("slack_failed", error);
        return [0];
      });
      const now = Date.now();
      if (retries.length > 0 && now < changedAt + GIVE_UP_AFTER_MS) {
        const backoff = retryAt(changedAt, now, LONGEST_RETRY_MS);
        posts.setDue(due, Math.max(backoff, Math.min(...retries)));
      } else if (outcome && outcome.status !== "approved") {
        posts.remove(due.id);
      } else {
        posts.setDue(due, null);
      }
    }
  }

  /** Returns, for each message that is still to be sent, the earliest time to try again. */
  async #send(due: DuePost): Promise<number[]> {
    const bundle = await currentBundle(this.#env);
    const sent = this.#posts.messagesOf(due.id);
    const retries: number[] = [];
    for (const [key, place] of await this.#placesOf(bundle, due.post, sent)) {
      const busyKey = `slackBusyUntil ${place.name}`;
      const busyUntil = this.#kv.get<number>(busyKey) ?? 0;
      if (Date.now() < busyUntil) {
        retries.push(busyUntil);
        continue;
      }
      try {
        await this.#sendTo(bundle, due, key, place, sent.get(key));
      } catch (error) {
        logFailure("slack_failed", error, { channel: place.name });
        const until = error instanceof SlackError ? error.busyUntil : undefined;
        if (until) this.#kv.put(busyKey, until);
        retries.push(until ?? 0);
      }
    }
    return retries;
  }

  /** Where it has been sent, and where those are who are to answer it. */
  async #placesOf(
    { channels }: CompiledBundle,
    { tenantId, requesterId, awaited }: Post,
    sent: Map<string, SentMessage>,
  ): Promise<Map<string, Place>> {
    const places = new Map<string, Place>();
    const earlier = [...sent.keys()].map((key): [string, string] => JSON.parse(key));
    const requester = awaited.principals.filter((id) => id === requesterId);
    const needsOthers = awaited.roles.length + awaited.principals.length > requester.length;
    for (const [name, channel] of channels) {
      if (channel.type !== "slack" || !channel.tenants.includes(tenantId)) continue;
      const direct = channel.channel ? { ...awaited, principals: requester, roles: [] } : awaited;
      const people = await findRecipients(this.#env, tenantId, direct, name);
      const addresses = [
        ...(channel.channel && needsOthers ? [channel.channel] : []),
        ...people.flatMap((person) => identityIn(person, name) ?? []),
      ];
      const before = earlier.flatMap(([of, address]) => (of === name ? address : []));
      for (const address of [...before, ...addresses]) {
        const isAwaited = addresses.includes(address);
        places.set(JSON.stringify([name, address]), { name, channel, address, isAwaited });
      }
    }
    return places;
  }

  async #sendTo(
    bundle: CompiledBundle,
    { id, revision, post }: DuePost,
    key: string,
    { channel, address, isAwaited }: Place,
    known: SentMessage | undefined,
  ): Promise<void> {
    const call = (method: string, parameters: object): ReturnType<typeof callSlack> =>
      callSlack(this.#env, channel, method, parameters);
    const { chasedAt, outcome, origin } = post;
    const link = linkFromSlack(bundle, channel, origin, `/inbox/${id}`);
    const content = renderMessage({ ...post, link });
    if (!known) {
      // A direct message is sent to a user's id, and updated under the id of that conversation.
      const { reply } = await call("chat.postMessage", {
        channel: address,
        ...content,
        ...NO_PREVIEWS,
      });
      const message = { channel: String(reply.channel), ts: String(reply.ts), revision, chasedAt };
      this.#posts.saveMessage(id, key, message);
      return;
    }
    const { ts } = known;
    if (known.revision !== revision) {
      await call("chat.update", { channel: known.channel, ts, ...content });
      this.#posts.saveMessage(id, key, { ...known, revision });
    }
    // An update notifies nobody, so a reminder is a reply.
    if (outcome || !isAwaited || known.chasedAt === chasedAt) return;
    const reminder = renderRemark("This request is still waiting for an answer.");
    const thread = { channel: known.channel, thread_ts: ts, reply_broadcast: true };
    await call("chat.postMessage", { ...thread, ...reminder });
    this.#posts.saveMessage(id, key, { ...known, revision, chasedAt });
  }
}
