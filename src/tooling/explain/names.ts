import type { CompiledBundle } from "../../core/policy/compile.ts";
import { BUILT_IN_ACTIONS } from "../../core/policy/spec.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { nearestName } from "../../core/protocol/text.ts";
import type { Situation } from "./situation.ts";

/** The gateway denies what it does not know. An author who misspells a name must be told instead. */
export function requireKnownCall(bundle: CompiledBundle, call: Situation["call"]): void {
  if (call.agent !== undefined) requireAmong(bundle.agents.keys(), call.agent, "agent");
  if ("tool" in call) {
    const agent = bundle.agents.get(call.agent ?? bundle.defaultAgent ?? "");
    if (agent) requireAmong(agent.tools.keys(), call.tool, "tool", `agent "${agent.name}"`);
    return;
  }
  const { type, id } = call.resource;
  requireAmong([...BUILT_IN_ACTIONS.keys(), ...bundle.resourceTypes.keys()], type, "resource type");
  const actions = BUILT_IN_ACTIONS.get(type);
  if (actions) requireAmong(actions, call.action, "action", `the type "${type}"`);
  if (type !== "conversation") return;
  if (id === undefined) {
    throw new CountersignError("invalid_input", "a conversation needs its agent's name as its id");
  }
  requireAmong(bundle.agents.keys(), id, "agent");
}

export function requireKnownTotals(bundle: CompiledBundle, totals: Situation["totals"] = {}): void {
  const declared = bundle.totals.map(({ name }) => name);
  for (const name of Object.keys(totals)) requireAmong(declared, name, "total");
}

function requireAmong(
  known: Iterable<string>,
  name: string,
  kind: string,
  owner = "the bundle",
): void {
  const names = [...known];
  if (names.includes(name)) return;
  const nearest = nearestName(name, names);
  const hint = nearest === undefined ? "" : `; did you mean "${nearest}"?`;
  throw new CountersignError("invalid_input", `${owner} has no ${kind} "${name}"${hint}`);
}
