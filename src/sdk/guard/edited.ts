import { EDIT_NOTE, type Edit, editTo } from "../../core/protocol/edit.ts";
import { isJsonObject } from "../../core/protocol/json.ts";

export { type Edit, editTo };

/** The result of a call whose arguments a person changed, so that the model knows what ran. */
export interface Edited<Output> extends Edit {
  output: Output;
}

/** Goes by shape, so that it also knows a result that came back in a client's history. */
export function isEdited<Output>(result: Output | Edited<Output>): result is Edited<Output> {
  return isJsonObject(result) && result.edited === true && result.note === EDIT_NOTE;
}

/** The tool ran with edited arguments, and threw `cause`. `message` is the JSON for the model. */
export class EditedCallError extends Error {
  override readonly name = "EditedCallError";

  constructor(edit: Edit, cause: unknown) {
    const error = cause instanceof Error ? cause.message : String(cause);
    super(JSON.stringify({ ...edit, error }), { cause });
  }

  /** Frameworks show the model `String(error)`. */
  override toString(): string {
    return this.message;
  }
}
