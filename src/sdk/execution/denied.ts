import { type Denial, type DenialCode, toDenialResult } from "../../core/protocol/decision.ts";

/** The tool did not run. `message` is the JSON that the model should get as an error result. */
export class CallDeniedError extends Error {
  override readonly name = "CallDeniedError";
  readonly code: DenialCode;
  readonly reason: string;

  constructor(denial: Denial) {
    super(JSON.stringify(toDenialResult(denial)));
    this.code = denial.code;
    this.reason = denial.reason;
  }

  /** Frameworks show the model `String(error)`, which would put the name in front of the JSON. */
  override toString(): string {
    return this.message;
  }
}
