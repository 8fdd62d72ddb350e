import { CountersignError } from "../protocol/errors.ts";
import { LIMITS } from "../protocol/limits.ts";
import { type Expr, walk } from "./ast.ts";
import { ConditionError, type ValueMap } from "./values.ts";

// Only work that can grow with the data is charged. The rest is bounded by the source's length.

const CHARACTERS_PER_STEP = 16;

export const OVER_BUDGET = new ConditionError(
  `the condition went past the limit of ${LIMITS.conditionSteps} steps`,
);
const UNREADABLE = new ConditionError("a variable holds something other than JSON");

const REQUEST_OVER_BUDGET = new ConditionError(
  `the policy's conditions went past the limit of ${LIMITS.requestSteps} steps for one request; use fewer or simpler ones, or narrow them with ids`,
);

/** The steps that all the conditions of one request share. */
export interface RequestBudget {
  stepsLeft: number;
}

// Evaluation is synchronous and never nests, so one meter serves every condition.
const meter = { stepsLeft: 0 };
let request: RequestBudget | undefined;

/** Runs `work` on a full budget. Running out ends it at once: `||` and `&&` cannot absorb that. */
export function withinBudget<In, Out>(
  work: (input: In) => Out,
  input: In,
  steps: number = LIMITS.conditionSteps,
): Out | ConditionError {
  meter.stepsLeft = steps;
  let result: Out | ConditionError;
  try {
    result = work(input);
  } catch (thrown) {
    result = thrown === OVER_BUDGET ? OVER_BUDGET : UNREADABLE;
  }
  spendOnRequest(steps - Math.max(meter.stepsLeft, 0));
  return result;
}

export function createRequestBudget(stepsLeft: number = LIMITS.requestSteps): RequestBudget {
  return { stepsLeft };
}

/** Charges every condition that `work` evaluates to `budget`, and ends `work` when that runs out. */
export function withinRequestBudget<Out>(
  work: () => Out,
  budget = createRequestBudget(),
): Out | ConditionError {
  try {
    return chargingTo(budget, work);
  } catch (thrown) {
    if (thrown === REQUEST_OVER_BUDGET) return REQUEST_OVER_BUDGET;
    throw thrown;
  }
}

/** The same, for an answer that has no form for a denial. Part of one would mislead, so it throws. */
export function requireWithinRequestBudget<Out>(work: () => Out, budget?: RequestBudget): Out {
  const result = withinRequestBudget(work, budget);
  if (result instanceof ConditionError)
    throw new CountersignError("invalid_policy", result.message);
  return result;
}

/** For work whose result is cached, so that an answer never depends on who asked first. */
export function outsideRequestBudget<Out>(work: () => Out): Out {
  return chargingTo(undefined, work);
}

function chargingTo<Out>(budget: RequestBudget | undefined, work: () => Out): Out {
  const outer = request;
  request = budget;
  try {
    return work();
  } finally {
    request = outer;
  }
}

export function spendOnRequest(steps: number): void {
  if (!request) return;
  request.stepsLeft -= steps;
  if (request.stepsLeft < 0) throw REQUEST_OVER_BUDGET;
}

export function stepsLeft(): number {
  return meter.stepsLeft;
}

/** Call it before the work that it pays for. */
export function spend(steps: number): void {
  meter.stepsLeft -= steps;
  if (meter.stepsLeft < 0) throw OVER_BUDGET;
}

export function spendOnText(length: number): void {
  spend(Math.floor(length / CHARACTERS_PER_STEP));
}

/** A map's size is only known once its keys are listed, so this alone is paid for afterwards. */
export function keysOf(map: ValueMap): string[] {
  const keys = Object.keys(map);
  spend(keys.length * 4);
  return keys.filter((key) => map[key] !== undefined);
}

/** The price of one turn of a loop with this body. */
export function stepsPerTurn(body: readonly Expr[]): number {
  let steps = 0;
  for (const part of body) {
    walk(part, (node) => {
      const text = node.kind === "literal" && typeof node.value === "string" ? node.value : "";
      steps += 1 + Math.floor(text.length / CHARACTERS_PER_STEP);
    });
  }
  return steps;
}

/** Whether the node itself, leaving its children aside, is certain to spend nothing. */
export function isFree(expr: Expr): boolean {
  switch (expr.kind) {
    case "literal":
    case "variable":
    case "select":
    case "has":
    case "list":
    case "not":
    case "negate":
    case "and":
    case "or":
    case "conditional":
      return true;
    case "compare":
      return [expr.left, expr.right].some(
        (side) =>
          side.kind === "literal" &&
          (typeof side.value !== "string" || side.value.length < CHARACTERS_PER_STEP),
      );
    default:
      return false;
  }
}
