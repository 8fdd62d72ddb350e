import {
  attach,
  CallDeniedError,
  CountersignError,
  NotResumableError,
  type OwnedRun,
  resume,
} from "countersign/guard";
import { type Payout, pay } from "./bank.ts";
import { load, save } from "./store.ts";

// COUNTERSIGN_BACKEND_KEY holds a key for programs, so the job needs nobody's JWT.
const [tonights = "[]"] = process.argv.slice(2);
const waiting = new Set(load<string>("waiting"));

// Pay what has been approved since last night.
for (const resumeId of [...waiting]) {
  try {
    await using run = await resume({ agent: "payouts", resumeId });
    await send(run, run.approved.input as unknown as Payout);
  } catch (error) {
    if (error instanceof NotResumableError) {
      if (error.state !== "pending") waiting.delete(resumeId);
    } else if (error instanceof CountersignError && error.code === "not_found") {
      // Its conversation has been pruned or erased.
      console.log(`The gateway no longer has ${resumeId}.`);
      waiting.delete(resumeId);
    } else {
      throw error;
    }
  }
}

// Submit tonight's. The small ones are paid now, and the others wait for a manager.
await using run = await attach({ agent: "payouts", threadId: "nightly" });
await run.discover(["send_payout"]);
for (const payout of JSON.parse(tonights)) await send(run, payout);
save("waiting", [...waiting]);

async function send(run: OwnedRun, input: Payout): Promise<void> {
  const call = { tool: "send_payout", toolCallId: crypto.randomUUID(), input };
  try {
    await run.call(call, (payout, { callId }) => pay(payout, callId));
  } catch (error) {
    if (!(error instanceof CallDeniedError)) throw error;
    console.log(`Not paid to ${input.payee}: ${error.reason}`);
  }
  for (const { resumeId } of run.deferred) save("waiting", [...waiting.add(resumeId)]);
}
