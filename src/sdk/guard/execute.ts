import canonicalize from "canonicalize";
import { RUN_ENDED } from "../../core/approvals/denials.ts";
import { toDenialResult } from "../../core/protocol/decision.ts";
import type { Json } from "../../core/protocol/json.ts";
import { fieldsToRedact } from "../../core/protocol/redact.ts";
import { CallDeniedError } from "../execution/denied.ts";
import { inputToRun } from "../execution/input.ts";
import { FAILED, outcomeOfError, redacting } from "../execution/output.ts";
import { type Edited, EditedCallError, editTo } from "./edited.ts";
import { confirm, type Facts, lookUp } from "./facts.ts";
import { type Link, untilEnded } from "./link.ts";
import { awaitRelease, newAttempt, withdraw } from "./release.ts";
import { report } from "./report.ts";

export interface ToolCall<Input> {
  tool: string;
  /** The model's id for the call. */
  toolCallId: string;
  /** What the tool is about to receive, after the framework's defaults and transforms. */
  input: Input;
  /** Called again for an edited input. If it throws, the call is denied. */
  facts?: Facts<Input> | undefined;
  /** Aborting it cancels a call that has not started, which then never does. */
  signal?: AbortSignal | undefined;
}

/** Waits for a call's release, executes it once, and reports how it ended. */
export async function* executeOnRelease<Input, Output>(
  link: Link,
  call: ToolCall<Input>,
  execute: (input: Input, terms: { redacts: boolean }) => AsyncIterable<Output>,
): AsyncGenerator<Output | Edited<Output>, void> {
  const { gateway } = link;
  const signal = untilEnded(link, call.signal);
  const request = newAttempt(call);
  const { facts } = call;
  if (facts) request.facts = await lookUp(facts, call.input);
  const factsOf = facts && ((edited: Json) => lookUp(facts, structuredClone(edited) as Input));
  const { input, obligations, edited } = await awaitRelease(gateway, request, signal, factsOf);
  const isAsSubmitted = canonicalize(input) === canonicalize(request.input);
  const edit = isAsSubmitted ? undefined : editTo(structuredClone(input));

  if (edit && facts && !edited) {
    await confirm(facts, structuredClone(input) as Input, request.facts).catch(async (denial) => {
      // The person has seen the call allowed, and must learn that it did not run.
      await report(gateway, request, { output: toDenialResult(denial), isError: true });
      throw denial;
    });
  }

  // Nothing is awaited from here to `execute`, so no abort or mutation can come in between.
  if (signal.aborted) {
    await withdraw(gateway, request.attempt, RUN_ENDED);
    throw new CallDeniedError(RUN_ENDED);
  }
  const fields = fieldsToRedact(obligations);
  const start = (): AsyncIterable<Output> =>
    execute(inputToRun(call.input, input), { redacts: fields.length > 0 });
  let outcome = FAILED;
  try {
    let output: Output | undefined;
    for await (output of redacting(fields, start)) yield edit ? { ...edit, output } : output;
    outcome = { output, isError: false };
  } catch (error) {
    outcome = outcomeOfError(error);
    throw edit ? new EditedCallError(edit, error) : error;
  } finally {
    await report(gateway, request, outcome);
  }
}
