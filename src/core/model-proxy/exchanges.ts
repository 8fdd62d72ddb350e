/** The conversation's side of the model proxy. An *exchange* is one request of a program, and its reply. */
import { contentDigestsOf, isAwaited, refOf } from "../approvals/call.ts";
import type { PolicyContext } from "../policy/compile.ts";
import { CountersignError } from "../protocol/errors.ts";
import { LIMITS } from "../protocol/limits.ts";
import { callOfAttempt, cancel, report, type Submission } from "../runs/attempts.ts";
import { listTools, noteListing, type ToolListing } from "../runs/discover.ts";
import { leaveProxied, wasCancelled } from "../runs/proxied.ts";
import { addToHistory } from "../runs/record.ts";
import { endRun, requireOpenRun } from "../runs/runs.ts";
import type { Transaction } from "../runs/store.ts";
import type { OfferedTool } from "./apis/api.ts";
import type { ReportedResult, StoredReply } from "./stored-reply.ts";

export interface Exchange {
  id: string;
  /** The digest of its request's history, which a retry has too. */
  historyKey: string;
  runId: string;
  /** Its run was opened for it, and ends with its calls' results. */
  ownsRun: boolean;
}

/** An exchange whose calls wait for people. */
export interface WaitingExchange extends Exchange {
  attempts: string[];
  /** The attempts are those of the request that it replaced. */
  isInherited?: true;
}

export interface AwaitedReply extends Pick<Exchange, "runId" | "ownsRun"> {
  attempts: string[];
}

export interface ExchangeStore {
  /** Each tool that the model has been offered, and whether it was shown. */
  toolList(): ReadonlyMap<string, boolean>;
  saveToolList(list: ReadonlyMap<string, boolean>): void;
  waiting(): WaitingExchange[];
  saveWaiting(exchanges: WaitingExchange[]): void;
  saveReply(exchange: Exchange, reply: StoredReply): void;
  findAwaited(seq: number): AwaitedReply | undefined;
  markAnswered(seq: number): void;
}

export type Offer = Pick<OfferedTool, "name" | "runsAtProvider">;

const NEVER_DELIVERED = "the call was released, but never reached the program";

/**
 * The offered tools that the model may see. Providers bind caches and signed reasoning to that list,
 * so the first answer for a tool stands. Only one that could not be denied when called is taken away.
 */
export function toolsToOffer(
  store: ExchangeStore,
  policyContext: PolicyContext,
  agent: string,
  offers: Offer[],
): ToolListing {
  const list = store.toolList();
  const open = offers.filter((it) =>
    it.runsAtProvider ? list.get(it.name) !== false : !list.has(it.name),
  );
  if (new Set([...list.keys(), ...namesOf(open)]).size > LIMITS.offeredTools) {
    const message = `this conversation is past its limit of ${LIMITS.offeredTools} different tools`;
    throw new CountersignError("too_large", message);
  }
  const listing = listTools(policyContext, agent, namesOf(open), providerNamesOf(open));
  const decided = new Set(namesOf(open));
  const kept = namesOf(offers).filter((name) => list.get(name) && !decided.has(name));
  return { ...listing, names: [...kept, ...listing.names] };
}

/** What a request brought, beside its history. */
export interface Arrival {
  /** The names of its tools. */
  offered: string[];
  listing: ToolListing;
  reports: ReportedResult[];
  isUntrusted: boolean;
}

/**
 * Takes what a request brought, and returns the run for its reply's calls. A retry takes over from the
 * request that is still waiting, whose program may have left without the gateway noticing.
 */
export function openExchange(
  tx: Transaction,
  store: ExchangeStore,
  {
    id,
    historyKey,
    offered,
    listing,
    reports,
    isUntrusted,
  }: Arrival & Pick<Exchange, "id" | "historyKey">,
  runOrOpener: string | (() => string),
): string {
  const isGiven = typeof runOrOpener === "string";
  if (isGiven) requireOpenRun(tx, runOrOpener);
  const earlier = waitingIn(tx, store).find(
    (it) => it.historyKey === historyKey && (isGiven ? it.runId === runOrOpener : it.ownsRun),
  );
  const runId = isGiven ? runOrOpener : (earlier?.runId ?? runOrOpener());
  if (earlier && earlier.id !== id) {
    cancel(tx, runId, earlier.id);
    setWaiting(tx, store, earlier, { ...earlier, id, isInherited: true });
  }
  takeResults(tx, store, reports);
  addToHistory(tx, isUntrusted);

  noteListing(tx, requireOpenRun(tx, runId), listing);
  const list = store.toolList();
  const shown = new Set(listing.names);
  const added = offered.flatMap((name) =>
    list.has(name) ? [] : [[name, shown.has(name)] as const],
  );
  if (added.length > 0) store.saveToolList(new Map([...list, ...added]));
  return runId;
}

function takeResults(tx: Transaction, store: ExchangeStore, reports: ReportedResult[]): void {
  for (const [seq, results] of Map.groupBy(reports, (result) => result.seq)) {
    const reply = store.findAwaited(seq);
    if (!reply) continue;
    for (const result of results) report(tx, reply.runId, result);
    const isDue = (attempt: string): boolean => {
      const state = callOfAttempt(tx, reply.runId, attempt)?.state;
      return state?.is === "released" && !state.reported;
    };
    if (reply.attempts.some(isDue)) continue;
    store.markAnswered(seq);
    if (reply.ownsRun) endRun(tx, reply.runId, { type: "done" });
  }
}

/** Call it before each submission of a reply's calls. A retry's calls join those that it inherited. */
export function resumeExchange(
  tx: Transaction,
  store: ExchangeStore,
  exchange: Exchange,
  submissions: Submission[],
): void {
  const { runId } = exchange;
  requireCurrent(tx, exchange);
  const waiting = store.waiting().find(({ id }) => id === exchange.id);
  if (!waiting?.isInherited) return;
  const unpaired = new Set(submissions.filter(({ proxy }) => !proxy?.obstacle));
  for (const attempt of waiting.attempts) {
    const call = callOfAttempt(tx, runId, attempt);
    if (!call || !isAwaited(call)) continue;
    const same = [...unpaired].find((it) => contentDigestsOf(call).includes(it.inputDigest));
    if (same && unpaired.delete(same)) {
      tx.store.saveAttempt({ runId, id: same.attempt, call: refOf(call) });
    } else {
      leaveProxied(tx, runId, attempt);
    }
  }
  setWaiting(tx, store, waiting, undefined);
}

export function noteWaiting(
  tx: Transaction,
  store: ExchangeStore,
  exchange: Exchange,
  attempts: string[],
): void {
  const known = store.waiting().find(({ id }) => id === exchange.id);
  const isKnown =
    known?.attempts[0] === attempts[0] || wasCancelled(tx, exchange.runId, exchange.id);
  if (!isKnown) setWaiting(tx, store, exchange, { ...exchange, attempts });
}

/** Stores what the next request needs if this exchange ends without a reply. Any later reply replaces it. */
export function noteUndelivered(
  tx: Transaction,
  store: ExchangeStore,
  exchange: Exchange,
  round: StoredReply,
): void {
  requireCurrent(tx, exchange);
  store.saveReply(exchange, round);
}

/** Stores the reply, if the program is to get one. Every other call of the exchange is withdrawn. */
export function closeExchange(
  tx: Transaction,
  store: ExchangeStore,
  exchange: Exchange,
  attempts: string[],
  reply: StoredReply | undefined,
): void {
  const { id, runId } = exchange;
  const isReplaced = wasCancelled(tx, runId, id);
  if (reply) requireCurrent(tx, exchange);
  const waiting = store.waiting().find((it) => it.id === id);
  const delivered = new Set(reply?.calls.map(({ attempt }) => attempt));
  for (const attempt of attempts.filter((it) => !delivered.has(it))) {
    if (tx.store.findAttempt(runId, attempt)?.reply?.status !== "allowed") continue;
    report(tx, runId, { attempt, output: NEVER_DELIVERED, isError: true });
  }
  if (isReplaced) return;
  for (const attempt of [...attempts, ...(waiting?.attempts ?? [])])
    leaveProxied(tx, runId, attempt);
  if (waiting) setWaiting(tx, store, waiting, undefined);
  if (reply) store.saveReply(exchange, reply);
  if (exchange.ownsRun && delivered.size === 0) endRun(tx, runId, { type: "done" });
}

function requireCurrent(tx: Transaction, { runId, id }: Exchange): void {
  if (!wasCancelled(tx, runId, id)) return;
  throw new CountersignError("forbidden", "a retry of this request has taken over its calls");
}

/** Less those of a Worker that crashed, once their runs have ended. */
function waitingIn(tx: Transaction, store: ExchangeStore): WaitingExchange[] {
  return store.waiting().filter(({ runId }) => tx.store.findRun(runId)?.ended === false);
}

function setWaiting(
  tx: Transaction,
  store: ExchangeStore,
  { id }: Exchange,
  next: WaitingExchange | undefined,
): void {
  const others = waitingIn(tx, store).filter((it) => it.id !== id);
  store.saveWaiting([...others, ...(next ? [next] : [])].slice(-LIMITS.parkedCalls));
}

function namesOf(offers: Offer[]): string[] {
  return [...new Set(offers.map(({ name }) => name))];
}

function providerNamesOf(offers: Offer[]): string[] {
  return namesOf(offers.filter(({ runsAtProvider }) => runsAtProvider));
}
