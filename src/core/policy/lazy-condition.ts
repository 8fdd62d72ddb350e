import { outsideRequestBudget, spendOnRequest } from "../cel/budget.ts";
import { FAILS, type FieldTypes, planFilter, type Split } from "../cel/filter/index.ts";
import {
  type Condition,
  ConditionError,
  compileCondition,
  compilePartial,
  type ParsedCondition,
  type PossibleResults,
  parseCondition,
  type Scope,
  variablesOf,
} from "../cel/index.ts";

type PartialCondition = (scope: Scope) => PossibleResults;

const RULE_VARIABLES = ["principal", "resource", "now"];
/** What is known only once there is a call. */
const CALL_VARIABLES = ["input", "facts", "totals", "history"];
const TOOL_VARIABLES = [...RULE_VARIABLES, ...CALL_VARIABLES, "tool"];
export const SUM_VARIABLES: readonly string[] = ["input", "facts", "principal", "resource"];
export const REMEMBER_VARIABLES: readonly string[] = ["input", "approved"];
export const WHERE_VARIABLES: readonly string[] = ["input", "result"];
export const SUMMARY_VARIABLES: readonly string[] = ["input", "facts"];
/** Without `input`, so that a model cannot choose who approves. */
export const PRINCIPALS_VARIABLES: readonly string[] = ["principal", "facts"];
export const REQUEST_VARIABLES: readonly string[] = ["body", "vars"];

/** A condition's own budget leaves out the work that its length bounds. A request pays for that too. */
const CHARACTERS_PER_STEP = 16;

const ALWAYS_FAILS: PossibleResults = { canBeTrue: false, canBeFalse: false, canFail: true };

/** Any mention of `tool` but `tool.name`. A false alarm only makes discovery hide less. */
const MAY_READ_CALL_ID = /\btool\b(?!\.name\b)/;

export function variablesFor(resourceType: string): readonly string[] {
  return resourceType === "tool" ? TOOL_VARIABLES : RULE_VARIABLES;
}

export type Parser = typeof parseCondition;

/** A condition that is parsed on first use. One that does not parse fails whenever it is asked. */
export class LazyCondition {
  /** A text search, to avoid parsing. It can give a false yes, but never a false no. */
  readonly mayReadTotals: boolean;
  /** Likewise, whether it may differ from one tool or resource to the next. */
  readonly mayReadResource: boolean;

  readonly source: string;

  readonly #variables: readonly string[];
  readonly #parser: Parser;
  #parsed: ParsedCondition | undefined;
  #compiled: Condition | undefined;
  #beforeCall: PartialCondition | undefined;
  #beforePrincipal: PartialCondition | undefined;
  #beforeRow: { fields: FieldTypes; split: (scope: Scope) => Split } | undefined;

  /** `parser` may be one that has already parsed this source. */
  constructor(source: string, variables: readonly string[], parser: Parser = parseCondition) {
    this.#parser = parser;
    this.source = source;
    this.#variables = variables;
    this.mayReadResource = source.includes("resource") || source.includes("tool");
    this.mayReadTotals = source.includes("totals");
  }

  test(scope: Scope): boolean | ConditionError {
    this.#charge();
    this.#compiled ??= outsideRequestBudget(() => this.#compile());
    return this.#compiled.test(scope);
  }

  evaluate(scope: Scope): unknown {
    this.#charge();
    this.#compiled ??= outsideRequestBudget(() => this.#compile());
    return this.#compiled.evaluate(scope);
  }

  /** What it may come to, whatever a call's input, id and time turn out to be. */
  evaluateBeforeCall(scope: Scope): PossibleResults {
    this.#charge();
    this.#beforeCall ??= this.#compilePartial(this.#callVariables());
    return this.#beforeCall(scope);
  }

  /** The same, whoever the principal is. */
  evaluateForAnyPrincipal(scope: Scope): PossibleResults {
    this.#charge();
    this.#beforePrincipal ??= this.#compilePartial([...this.#callVariables(), "principal"]);
    return this.#beforePrincipal(scope);
  }

  /** The rows on which it is true, and false. One that cannot become a filter fails on all. */
  split(scope: Scope, fields: FieldTypes): Split {
    this.#charge();
    // A tenant's rules can outlive the bundle whose fields they were first planned for.
    if (this.#beforeRow?.fields !== fields) {
      const parsed = this.#parse();
      const plan = parsed.ok
        ? outsideRequestBudget(() => planFilter(parsed.expr, fields))
        : undefined;
      const split = plan?.ok ? plan.split : () => FAILS;
      // One that reads only the row is the same filter for everybody.
      const isFixed = parsed.ok && [...variablesOf(parsed.expr)].every((it) => it === "resource");
      const fixed = isFixed && outsideRequestBudget(() => split(scope));
      this.#beforeRow = { fields, split: fixed ? () => fixed : split };
    }
    return this.#beforeRow.split(scope);
  }

  /** Whether it reads something that is known only once there is a call. */
  readsCall(): boolean {
    const parsed = this.#parse();
    if (!parsed.ok) return false;
    const read = variablesOf(parsed.expr);
    return this.#callVariables().some((name) => read.has(name));
  }

  #charge(): void {
    spendOnRequest(Math.ceil(this.source.length / CHARACTERS_PER_STEP));
  }

  #callVariables(): string[] {
    return [...CALL_VARIABLES, "now", ...(MAY_READ_CALL_ID.test(this.source) ? ["tool"] : [])];
  }

  #parse(): ParsedCondition {
    this.#parsed ??= outsideRequestBudget(() => this.#parser(this.source, this.#variables));
    return this.#parsed;
  }

  #compile(): Condition {
    const parsed = this.#parse();
    if (parsed.ok) return compileCondition(parsed.expr);
    const error = new ConditionError(parsed.problems.map(({ message }) => message).join("; "));
    return { test: () => error, evaluate: () => error };
  }

  #compilePartial(unknown: string[]): PartialCondition {
    const parsed = this.#parse();
    return parsed.ok
      ? outsideRequestBudget(() => compilePartial(parsed.expr, unknown))
      : () => ALWAYS_FAILS;
  }
}
