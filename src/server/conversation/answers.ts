import type { Answer } from "../../core/protocol/frames.ts";
import { callDigestOf } from "../../core/protocol/tool-input.ts";
import { type Answerer, answer, type CheckedAnswer, standingOf } from "../../core/runs/answer.ts";
import type { Judged } from "../../core/runs/case.ts";
import { noteIdentity } from "../../core/runs/identity.ts";
import { isMcpCallerInDoubt } from "../../core/runs/mcp.ts";
import type { Engine } from "./host.ts";
import { reachVerdict } from "./verdicts.ts";

/** Takes an answer, from any route. Only one that edits the call needs a verdict first. */
export async function takeAnswer(engine: Engine, given: Answer, by: Answerer): Promise<void> {
  const { identity } = by;
  if (identity) engine.step((step) => noteIdentity(step, identity));
  // An Allow must not be taken for a call that nobody is left to run.
  while (engine.step((step) => isMcpCallerInDoubt(step, given.authorizationId))) {
    await engine.changed(engine.revision, Infinity);
  }
  const { input, ...rest } = given;
  const checked: CheckedAnswer = rest;
  if (given.allow && input !== undefined) {
    const { call } = engine.step((step) => standingOf(step, given.authorizationId, by));
    const inputDigest = await callDigestOf(call.tool, input, call.state.question.facts);
    checked.edit = { input, inputDigest };
  }
  let judged: Judged | undefined;
  for (;;) {
    const lacking = engine.step((step) => answer(step, checked, by, judged));
    if (!lacking) return;
    judged = await reachVerdict(engine.env, lacking.case);
  }
}
