/** Puts the calls of one exchange through the conversation's pipeline. */
import type { ModelCall } from "../../core/model-proxy/apis/api.ts";
import { type CallOutcome, outcomeOf, readInput } from "../../core/model-proxy/calls.ts";
import type { Exchange } from "../../core/model-proxy/exchanges.ts";
import type { StoredReply } from "../../core/model-proxy/stored-reply.ts";
import { PENDING_RESULT_TO_RETRY } from "../../core/protocol/decision.ts";
import { callDigestOf } from "../../core/protocol/tool-input.ts";
import type { Submission } from "../../core/runs/attempts.ts";
import type { ClientStream } from "../client-stream.ts";
import { randomId } from "../clock.ts";
import { conversationOf } from "../conversation/client.ts";
import type { Conversation } from "../conversation/conversation.ts";
import type { ObjectClient } from "../durable/object.ts";
import type { Prepared } from "./prepare.ts";

/** Well within the time after which a caller counts as silent. */
const POLL_MS = 15_000;
/** A call that waits for something other than people is asked about no more often. */
const LEAST_POLL_MS = 250;
const PENDING = JSON.stringify(PENDING_RESULT_TO_RETRY);

export interface Waiter {
  /** When the program can wait no longer. */
  deadline: number;
  /** Absent if the reply is not streamed. Nothing shows then that the program has left. */
  client?: ClientStream;
}

export class ExchangeGuard {
  readonly #prepared: Prepared;
  readonly #ask: ObjectClient<Conversation>["retrying"];
  readonly #id = randomId();
  readonly #attempts: string[] = [];
  #opened: Promise<Exchange> | undefined;
  /** The last round that was stored as undelivered, as JSON. */
  #undelivered: string | undefined;

  constructor(prepared: Prepared) {
    this.#prepared = prepared;
    this.#ask = conversationOf(prepared.env, prepared.place).retrying;
  }

  /** Reports the request's results, and finds its run. Everything below waits for this. */
  open(): Promise<Exchange> {
    this.#opened ??= this.#open();
    return this.#opened;
  }

  /** Waits until every call of one round is settled. Throws if the program leaves first. */
  async settle(calls: ModelCall[], isCutOff: boolean, waiter: Waiter): Promise<CallOutcome[]> {
    await this.#noteUndelivered(calls, []);
    if (calls.length === 0) return [];
    const exchange = await this.open();
    const submissions: Submission[] = [];
    for (const call of calls) {
      submissions.push(await this.#submissionOf(exchange, call, isCutOff, waiter));
    }
    for (;;) {
      waiter.client?.left.throwIfAborted();
      const batch = await this.#ask((it) => it.submitTogether(exchange, submissions));
      if ("replies" in batch) {
        const outcomes = calls.flatMap((call, at) => {
          const [submission, reply] = [submissions[at], batch.replies[at]];
          return submission && reply ? outcomeOf(call, submission, reply) : [];
        });
        await this.#noteUndelivered(
          calls,
          outcomes.map((it) => (it.is === "refused" ? it.result : undefined)),
        );
        return outcomes;
      }
      if (this.#prepared.agent.settings.deferral) {
        await this.#noteUndelivered(
          calls,
          submissions.map(({ attempt }) => (batch.parked.includes(attempt) ? PENDING : undefined)),
        );
      }
      await this.#wait(exchange, batch.parked, waiter);
    }
  }

  /** Without a reply, the program gets none of the calls. */
  async close(reply?: StoredReply): Promise<void> {
    const exchange = await this.open();
    if (reply) await this.#prepared.place.fileReply?.(reply.keys);
    await this.#ask((it) => it.closeExchange(exchange, this.#attempts, reply));
  }

  /** It is stored ahead, since a Worker whose program has left may get to do nothing more. */
  async #noteUndelivered(calls: ModelCall[], results: (string | undefined)[]): Promise<void> {
    const { rounds, place } = this.#prepared;
    const round = rounds.undelivered(calls, results);
    if (!round || JSON.stringify(round) === this.#undelivered) return;
    const exchange = await this.open();
    if (this.#undelivered === undefined) await place.fileReply?.(round.keys);
    await this.#ask((it) => it.noteUndelivered(exchange, round));
    this.#undelivered = JSON.stringify(round);
  }

  async #open(): Promise<Exchange> {
    const { place, historyKey, arrival } = this.#prepared;
    const { source } = place;
    const names = { id: this.#id, historyKey: await historyKey() };
    const runId = await this.#ask((it) => it.openExchange({ ...names, source, arrival }));
    return { ...names, runId, ownsRun: "caller" in source };
  }

  async #submissionOf(
    { id, runId }: Exchange,
    call: ModelCall,
    isCutOff: boolean,
    { deadline }: Waiter,
  ): Promise<Submission> {
    const { obstacle, ...read } = readInput(call, isCutOff);
    const attempt = `${id}.${this.#attempts.length}`;
    this.#attempts.push(attempt);
    const timeoutMs = Math.max(0, deadline - Date.now());
    return {
      ...read,
      ...{ runId, attempt, honours: ["redact"], canDefer: true, waitSeconds: 0 },
      inputDigest: await callDigestOf(read.tool, read.input),
      proxy: { key: `model ${attempt}`, timeoutMs, obstacle, withholds: true },
    };
  }

  /** Watching releases nothing, so the program is known to be there when its calls are released. */
  async #wait({ runId }: Exchange, parked: string[], { client }: Waiter): Promise<void> {
    const changed = Promise.all([
      this.#ask((it) => it.watch(runId, parked, POLL_MS)),
      scheduler.wait(LEAST_POLL_MS),
    ]);
    await (client ? client.whileConnected(changed) : changed);
  }
}
