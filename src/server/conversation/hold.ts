import { isOutage } from "../../core/approvals/decision.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { TIMING } from "../../core/protocol/limits.ts";
import type { CallReply } from "../../core/protocol/runs.ts";
import { isParked } from "../../core/runs/mcp.ts";
import { findStreamed } from "../../core/runs/streamed.ts";
import { type Progress, type Submission, submit } from "../../core/runs/submit.ts";
import type { Engine } from "./host.ts";
import { discardVerdict, type Reached, reachVerdict } from "./verdicts.ts";

const OUTAGE_RETRY_MS = 1000;
const CATCH_UP = { tries: 10, mcpTries: 100, everyMs: 5 };

/** Submits a call, and holds the request for up to `waitSeconds` while the call is parked. */
export async function hold(engine: Engine, submission: Submission): Promise<CallReply> {
  const until = Date.now() + (submission.waitSeconds ?? TIMING.maxWaitSeconds) * 1000;
  await letStreamCatchUp(engine, submission);
  for (;;) {
    const { reply, isHindered, revision } = await ask(engine, submission);
    if (reply && (reply.status !== "parked" || reply.edited || Date.now() >= until)) return reply;
    if (Date.now() >= until) {
      throw new CountersignError("unavailable", "the inbox could not be reached; ask again");
    }
    const wakeAt = isHindered ? Math.min(until, Date.now() + OUTAGE_RETRY_MS) : until;
    await engine.changed(revision, wakeAt);
  }
}

/** Returns once an attempt's call is no longer parked, or after `forMs`. It releases nothing. */
export async function watch(
  engine: Engine,
  runId: string,
  attempt: string,
  forMs: number,
): Promise<void> {
  const until = Date.now() + forMs;
  while (Date.now() < until && engine.step((step) => isParked(step, runId, attempt))) {
    await engine.changed(engine.revision, until);
  }
}

/** Takes the call as far as it can go without a person. It has no reply while the inbox is down. */
async function ask(
  engine: Engine,
  submission: Submission,
): Promise<{ reply?: CallReply; isHindered: boolean; revision: number }> {
  let reached: Reached | undefined;
  let hasTriedListing = false;
  for (;;) {
    const progress: Progress = engine.step((step) => submit(step, submission, reached));
    const { revision } = engine;
    const isHindered = reached !== undefined && isOutage(reached.verdict);
    // A verdict is good for one step. It must not be kept across a wait.
    if (reached && !(progress.is === "reply" && progress.released)) {
      await discardVerdict(engine.env, reached);
    }
    reached = undefined;
    if (progress.is === "reply") return { reply: progress.reply, isHindered, revision };
    if (progress.is === "needs_verdict") {
      reached = await reachVerdict(engine.env, progress.case);
    } else if (hasTriedListing) {
      return { isHindered: true, revision };
    } else {
      await engine.couriers.tenant.drain();
      hasTriedListing = true;
    }
  }
}

/** A guard can overtake its backend's stream. A moment's wait keeps the model's words before its call. */
async function letStreamCatchUp(engine: Engine, submission: Submission): Promise<void> {
  const { runId, attempt, mcp } = submission;
  if (!engine.streams.has(runId) || engine.ledger.findAttempt(runId, attempt)) return;
  // An MCP call waits longer, since only the stream has the model's id for it.
  for (let tries = mcp ? CATCH_UP.mcpTries : CATCH_UP.tries; tries > 0; tries--) {
    const stream = engine.streams.get(runId);
    if (!stream || findStreamed(stream, submission)) return;
    await scheduler.wait(CATCH_UP.everyMs);
  }
}
