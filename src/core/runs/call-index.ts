/** Finds calls across runs: by their `resumeId`, or by a later call with the same tool and input. */
import { type Call, contentDigestsOf, isOpen, type OpenCall } from "../approvals/call.ts";
import type { Repeats } from "../protocol/frames.ts";
import type { Run } from "./run.ts";
import type { Transaction } from "./store.ts";

type Store = Pick<Transaction, "store">;

/** Why a call that is no longer open matters to the same call made again. */
type Relevance = "denied" | "claimed" | "unreported";

/** Enough to see past the calls that a run has in flight itself. */
const MOST_UNREPORTED = 8;

/** Call it whenever a call is saved. A free call that is reported in time is never indexed. */
export function updateIndex({ store }: Store, before: Call | undefined, after: Call): void {
  const [old, current] = [before ? keysOf(before) : [], keysOf(after)];
  for (const key of old) if (!current.includes(key)) store.setIndexed(key, after, false);
  for (const key of current) if (!old.includes(key)) store.setIndexed(key, after, true);
}

function keysOf(call: Call): string[] {
  const { state, deferral, callId } = call;
  const keys = deferral ? [deferral.resumeId] : [];
  const add = (relevance: Relevance): void => {
    for (const digest of contentDigestsOf(call)) keys.push(`${relevance}:${digest}`);
  };
  if (state.is === "denied" && call.deferred && !state.collected) add("denied");
  if (state.is !== "released") return keys;
  if (call.repeatsUntil !== undefined) add("claimed");
  if (state.repeatable || state.reported) return keys;
  const wasApproved = call.authorizationId !== undefined || state.remembered;
  if (wasApproved || state.outlivedRun || state.outcome) add("unreported");
  return state.outcome ? [...keys, callId] : keys;
}

function findAlike({ store }: Store, relevance: Relevance, digest: string, limit = 1): Call[] {
  return store.findIndexed(`${relevance}:${digest}`, limit);
}

export function findByResumeId({ store }: Store, resumeId: string): Call | undefined {
  return store.findIndexed(resumeId, 1).find(({ deferral }) => deferral?.resumeId === resumeId);
}

export function findUnknown({ store }: Store, callId: string): Call | undefined {
  return store.findIndexed(callId, 1).find((call) => call.callId === callId);
}

/** Those of the calls that a run was opened to claim that it still can. */
export function callsToClaim({ store }: Store, { resumes = [] }: Run): OpenCall[] {
  const calls = resumes.flatMap((ref) => store.findCall(ref) ?? []);
  return calls.filter(isOpen).filter(({ state }) => state.is === "approved");
}

/** The earlier call that a new submission is, if any. `digest` is of its tool and input. */
export function findCallToJoin(tx: Store, run: Run, digest: string): Call | undefined {
  const { store } = tx;
  const isAlike = (call: Call): boolean => contentDigestsOf(call).includes(digest);
  // A resumed run that lost the race must be told so, and must not ask for the call anew.
  const resumed = (run.resumes ?? [])
    .flatMap((ref) => store.findCall(ref) ?? [])
    .filter(({ state }) => state.is !== "claimed" || state.by.runId !== run.id);
  const open = store.openCalls().filter((call) => call.deferral && isAlike(call));
  const isRunningHere = ({ runId, state }: Call): boolean =>
    runId === run.id && state.is === "released" && !state.reported;
  return (
    resumed.find(isAlike) ??
    findAlike(tx, "claimed", digest).find(isRunningHere) ??
    open.find(({ state }) => state.is === "approved") ??
    open[0] ??
    findAlike(tx, "denied", digest)[0]
  );
}

export interface Repetition {
  repeats: Repeats;
  /** No remembered answer may free the call. */
  mustAsk: boolean;
}

/**
 * The earlier call that a new one would repeat, if a person should be warned of it. `resultsComeFirst`:
 * the caller reports a result before its model can call again, so one that is missing is lost.
 */
export function findRepetition(
  tx: Transaction,
  run: Run,
  digest: string,
  resultsComeFirst = false,
): Repetition | undefined {
  const alike = [
    ...findAlike(tx, "unreported", digest, MOST_UNREPORTED),
    ...findAlike(tx, "claimed", digest),
  ];
  const found = alike.flatMap(({ callId, runId, repeatsUntil = 0, state }): Repetition[] => {
    if (state.is !== "released" || state.outcome === "not_run") return [];
    const { outcome = "unknown", reported, outlivedRun } = state;
    const isLost =
      !reported && (resultsComeFirst || outlivedRun === true || state.outcome === "unknown");
    const mustAsk = isLost || tx.now < repeatsUntil;
    // The run of a backend that has crashed stays open until its `runTimeout`.
    const mayBeLost = !reported && runId !== run.id;
    return mustAsk || mayBeLost ? [{ repeats: { callId, outcome }, mustAsk }] : [];
  });
  return found.find(({ mustAsk }) => mustAsk) ?? found[0];
}
