import { CallDeniedError, relayed, resume } from "countersign/guard";
import { executor, guardOptions } from "./in-process.ts";
import { TOOLS } from "./subject.ts";
import { describeScenarios } from "./suite.ts";

async function tell(run, turn, call, facts = {}) {
  const { tool, toolCallId: id } = call;
  try {
    const output = await run.call(
      { ...call, facts: facts[tool], signal: turn.signal },
      executor(turn, tool),
    );
    return { id, text: JSON.stringify(output), isError: false };
  } catch (error) {
    if (!(error instanceof CallDeniedError)) throw error;
    return { id, text: error.message, isError: true };
  }
}

describeScenarios({
  name: "a plain tool loop",
  async run(turn) {
    const options = await guardOptions(turn);
    const run = options.run ?? relayed(options);
    const offered = await run.discover([...TOOLS]);
    const told = [];
    // With no framework, the worst that a forged history can do is to make the call.
    for (const step of turn.forged ? [[turn.forged], ...turn.steps] : turn.steps) {
      const calls = step.map(({ id: toolCallId, tool, input }) => ({ toolCallId, tool, input }));
      told.push(...(await Promise.all(calls.map((call) => tell(run, turn, call, options.facts)))));
    }
    return { offered, told };
  },
  async resume(turn) {
    await using run = await resume(turn);
    return { offered: [], told: [await tell(run, turn, run.approved)] };
  },
});
