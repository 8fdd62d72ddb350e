/** Decides the calls of a recorded conversation in order, as the gateway would have. */
import { ConditionError } from "../../core/cel/index.ts";
import type { ModelCall } from "../../core/model-proxy/apis/api.ts";
import { readInput } from "../../core/model-proxy/calls.ts";
import type { Policy } from "../../core/policy/compile.ts";
import { chargesOf } from "../../core/policy/totals.ts";
import type { Json } from "../../core/protocol/json.ts";
import { remembered } from "../conditions/expressions.ts";
import { EarlierResults } from "../explain/earlier-results.ts";
import { outcomeIn, type PolicyOutcome, redactionsIn } from "../explain/outcome.ts";
import { type PreparedCase, prepareCase, type TestCase } from "../explain/test-case.ts";
import type { RecordedConversation } from "./read.ts";

export interface ReplaySetting {
  policy: Policy;
  principal: TestCase["principal"];
  agent: string | undefined;
  nowMs: number;
}

export interface ReplayedCall {
  toolCallId: string;
  tool: string;
  input: Json;
  outcome: PolicyOutcome;
}

type Reporter = (output: Json, isError: boolean) => void;

/**
 * A held call counts as approved. A refused one leaves no trace, although the recording has its
 * result. Totals start at zero, since a recording says neither whose it is nor when it was.
 */
export function replayConversation(
  events: RecordedConversation,
  { policy, principal, agent, nowMs }: ReplaySetting,
): ReplayedCall[] {
  const results = new EarlierResults(policy.bundle);
  const totals = new Map<string, number>();

  function release(prepared: PreparedCase): Reporter | undefined {
    if (!prepared.call) return undefined;
    const { tool, input } = prepared.call;
    const charges = chargesOf(prepared, tool, { input, facts: prepared.request.facts ?? {} });
    for (const { total, amount } of charges instanceof ConditionError ? [] : charges) {
      totals.set(total, (totals.get(total) ?? 0) + amount);
    }
    return results.release(tool, input, nowMs, redactionsIn(prepared));
  }

  function decide(written: ModelCall): ReplayedCall & { report?: Reporter } {
    const { obstacle, ...call } = readInput({ ...written, id: written.id || "call" });
    if (obstacle) return { ...call, outcome: { is: "denied", ...obstacle } };
    const known = { principal, totals: Object.fromEntries(totals) };
    const prepared = prepareCase(policy, { ...known, call: { ...call, agent } }, nowMs, results);
    const outcome = outcomeIn(prepared);
    const runs = outcome.is === "free" || outcome.is === "asks" || outcome.observed;
    return { ...call, outcome, report: runs ? release(prepared) : undefined };
  }

  const calls: ReplayedCall[] = [];
  // Models reuse ids, so a result belongs to the latest reply that has its id.
  const awaited = new Map<string, (Reporter | undefined)[]>();
  let reply = new Map<string, (Reporter | undefined)[]>();
  for (const event of events) {
    if (event.is !== "call") {
      reply = new Map();
      if (event.is === "result") awaited.get(event.id)?.shift()?.(event.output, event.isError);
      continue;
    }
    const { report, ...call } = decide(event.call);
    const namesakes = remembered(reply, event.call.id, () => []);
    namesakes.push(report);
    awaited.set(event.call.id, namesakes);
    calls.push(call);
  }
  return calls;
}
