import canonicalize from "canonicalize";
import { isJsonObject, type JsonObject } from "../../core/protocol/json.ts";
import { CallDeniedError } from "../execution/denied.ts";
import { jsonFormOf } from "../execution/input.ts";

/** Looks up what conditions and the person should know about a call, such as its order's total. */
export type Facts<Input> = (input: Input) => object | PromiseLike<object>;

export async function lookUp<Input>(facts: Facts<Input>, input: Input): Promise<JsonObject> {
  try {
    const found = await facts(input);
    const json = jsonFormOf(found);
    if (isJsonObject(json)) return json;
    throw new TypeError("a facts function must return an object");
  } catch (cause) {
    // The model reads the reason, and an error's text can quote a query or a secret.
    const reason = "the facts about this call could not be looked up";
    throw Object.assign(new CallDeniedError({ code: "unavailable", reason }), { cause });
  }
}

/** A 0.1.0 gateway decides an edit on the submitted input's facts, so they must still hold. */
export async function confirm<Input>(
  facts: Facts<Input>,
  edited: Input,
  submitted: JsonObject | undefined,
): Promise<void> {
  if (canonicalize(await lookUp(facts, edited)) === canonicalize(submitted)) return;
  throw new CallDeniedError({
    code: "approval_required",
    reason: `a person changed the arguments to ${JSON.stringify(edited)}, which have other facts than those that were decided on, so nothing ran; call again with these arguments`,
  });
}
