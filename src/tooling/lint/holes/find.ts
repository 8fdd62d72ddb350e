import type { SchemaNode } from "../../../core/bundle/validate/types/schema.ts";
import type { Scope } from "../../../core/cel/index.ts";
import type { Json } from "../../../core/protocol/json.ts";
import { type Assignment, allOf, anyOf, type Meter, solve } from "../../conditions/search.ts";
import type { ConditionAnalysis } from "./analysis.ts";
import { limitedReadsOf, suspectBelowZero } from "./below-zero.ts";
import { type InputField, isInput } from "./field.ts";
import { suspectLookAlike } from "./look-alike.ts";
import type { PossibleHole } from "./repair.ts";
import { Slots } from "./slots.ts";

/** A tool, and what else decides its calls. */
export interface ToolContext {
  readonly input: SchemaNode;
  /** What conditions see of the tool. */
  readonly scope: Scope;
  /** Lists of the conditions that ask or deny. `undefined` stands for one that is never false. */
  readonly guards: readonly (readonly (ConditionAnalysis | undefined)[])[];
  /** Lists of the conditions that permit. `undefined` stands for one that is always true. */
  readonly grants: readonly (readonly (ConditionAnalysis | undefined)[])[];
}

export interface Hole {
  readonly possibleHole: PossibleHole;
  readonly example: Json;
  /** The variables under which the example runs without approval. */
  readonly scope: Scope;
  /** What the example takes for granted of everything but the input. */
  readonly assumptions: readonly (readonly [name: string, value: unknown])[];
}

/** What checking a whole input against its schema is counted as. */
const VALIDATION_COST = 20;
/** The same for preparing a search. */
const SETUP_COST = 120;
/** For trying on the other rules what was found before the work ran out. */
const RESERVE = 200;

export function mayHaveHole(gate: ConditionAnalysis): boolean {
  return gate.textTests.some(({ field }) => isInput(field)) || limitedReadsOf(gate).length > 0;
}

/**
 * The holes of a gate on one tool, each with an input that the validator and evaluator let pass.
 * Undefined if the meter ran out before one was found.
 */
export function findHoles(
  gate: ConditionAnalysis,
  context: ToolContext,
  meter: Meter,
): Hole[] | undefined {
  // Most rules have no bearing on a hole, so one joins the search only once it stops an example.
  const guards = [gate];
  let grants: readonly ConditionAnalysis[] = [];
  for (;;) {
    const found = searchAmong(gate, guards, grants, context, meter);
    const isLast = meter.left <= 0;
    if (isLast && found.length > 0) meter.left = RESERVE;
    const known = guards.length + grants.length;
    for (const { scope } of found) {
      const comesTo = (rule: ConditionAnalysis | undefined): unknown => {
        meter.left -= rule?.cost ?? 1;
        return !rule || meter.left < 0 || rule.test(scope);
      };
      for (const list of context.guards) {
        const index = list.findIndex((guard) => comesTo(guard) !== false);
        if (index < 0) continue;
        const guard = list[index];
        if (!guard) return [];
        guards.push(guard);
      }
      // If no role permits the tool yet, evaluate it as if one did.
      if (!context.grants.some((list) => list.some((grant) => comesTo(grant) === true))) {
        grants = context.grants.flat().filter((grant) => grant !== undefined);
      }
    }
    const isSettled = guards.length + grants.length === known;
    if (meter.left < 0 || (isLast && (!isSettled || found.length === 0))) return undefined;
    if (isSettled) return found;
  }
}

function searchAmong(
  gate: ConditionAnalysis,
  guards: readonly ConditionAnalysis[],
  grants: readonly ConditionAnalysis[],
  context: ToolContext,
  meter: Meter,
): Hole[] {
  const analyses = [...new Set([...guards, ...grants])];
  meter.left -= analyses.reduce((sum, { cost }) => sum + cost, SETUP_COST);
  const slots = new Slots(analyses, context.input, context.scope);
  const passes = allOf(guards.map((guard) => slots.goalOf(guard, false)));
  const granted = grants.length > 0 ? [anyOf(grants.map((it) => slots.goalOf(it, true)))] : [];

  function confirm(possibleHole: PossibleHole, choices: Assignment): Hole | undefined {
    const chosen = slots.fields.filter(({ name }) => choices.has(name));
    const choiceOf = ({ name }: InputField): unknown => choices.get(name);
    for (const base of slots.bases) {
      meter.left -= VALIDATION_COST;
      const filled = slots.fill(base, chosen, choiceOf);
      const example: Json = JSON.parse(JSON.stringify(filled.input));
      const scope = { ...filled, input: example };
      if (!context.input.fits(example)) continue;
      if (guards.some((it) => it.test(scope) !== false)) continue;
      if (grants.length > 0 && !grants.some((it) => it.test(scope) === true)) continue;
      const outside = chosen.filter((field) => !isInput(field));
      const assumptions = outside.map((field) => [field.name, choiceOf(field)] as const);
      return { possibleHole, example, assumptions, scope };
    }
    return undefined;
  }

  function* holesFor(possibleHole: PossibleHole): Generator<Hole> {
    for (const { value, provided } of possibleHole.attempts) {
      const goal = allOf([passes, provided, ...granted]);
      for (const choices of solve(
        goal,
        new Map([[possibleHole.field.name, value]]),
        slots,
        meter,
      )) {
        const hole = confirm(possibleHole, choices);
        if (hole) yield hole;
      }
    }
  }

  const holes = [];
  for (const possibleHole of possibleHolesOf(gate, slots)) {
    const [hole] = holesFor(possibleHole);
    if (hole) holes.push(hole);
    meter.left -= possibleHole.attempts.length;
    if (meter.left < 0) break;
  }
  return holes;
}

function* possibleHolesOf(gate: ConditionAnalysis, slots: Slots): Generator<PossibleHole> {
  for (const test of gate.textTests.filter(({ field }) => isInput(field))) {
    const possibleHole = suspectLookAlike(gate, test, slots);
    if (possibleHole) yield possibleHole;
  }
  // Last, since this search can use up all the work that is left.
  for (const read of limitedReadsOf(gate)) yield suspectBelowZero(gate, read, slots);
}
