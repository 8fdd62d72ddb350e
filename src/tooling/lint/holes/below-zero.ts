import { ITEM } from "../../../core/bundle/validate/types/schema.ts";
import { sourceOf } from "../../../core/cel/ast.ts";
import { numericOf } from "../../../core/cel/compare.ts";
import { allOf, anyOf, type Goal } from "../../conditions/search.ts";
import type { ConditionAnalysis, FieldUse, GateClause } from "./analysis.ts";
import { holds, isInput, spellStep } from "./field.ts";
import { type PossibleHole, type SourceEdit, standsAlone } from "./repair.ts";
import type { Slots } from "./slots.ts";

/** Past any limit that arithmetic is likely to hide, as in `input.cents / 100.0 > 500.0`. */
const FAR = 1e12;

/** The numbers of the input that a gate compares with a limit. */
export function limitedReadsOf(gate: ConditionAnalysis): FieldUse[] {
  const reads = gate.clauses.flatMap((clause) => clause.reads);
  const limited = reads.filter(({ field, use }) => use === "limit" && isInput(field));
  return [...Map.groupBy(limited, ({ field }) => field.name).values()].map(
    ([it]) => it as FieldUse,
  );
}

/**
 * A range is open below zero if the gate tells some numbers from zero up from others, and yet has
 * no floor. One with a floor of its own, even at -20, was written with negative numbers in mind.
 */
export function suspectBelowZero(
  gate: ConditionAnalysis,
  read: FieldUse,
  slots: Slots,
): PossibleHole {
  const { field, expr, converted } = read;
  const schema = slots.schemaOf(field);
  const numbers = slots.numbersFor(field);
  const far = numbers.reduce((most, number) => Math.max(most, 2 * Math.abs(number)), FAR);
  const given = (value: number, asks: boolean): Goal =>
    slots.goalOf(gate, asks, { name: field.name, value });
  const fromZero = numbers.filter((number) => number >= 0);
  const provided = allOf([
    given(-far, false),
    anyOf([far, ...fromZero].map((number) => given(number, true))),
    anyOf([...fromZero, far].map((number) => given(number, false))),
  ]);
  const negatives = numbers.filter((number) => number < 0);
  return {
    field,
    offset: expr.span.offset,
    cause: `${field.name} has no lower limit`,
    attempts: [...negatives, ...(converted ? negatives.map(String) : [])]
      .filter((value) => schema.fits(value))
      .map((value) => ({ value, provided })),
    repair: () => repair(gate, read),
  };
}

/** Has each clause on the field ask about a negative number, so that exemptions stay as they are. */
function repair(gate: ConditionAnalysis, read: FieldUse): SourceEdit[] {
  const isOnField = ({ field, use }: FieldUse): boolean =>
    field.name === read.field.name && use !== "presence";
  const clauses = gate.clauses.filter((clause) => clause.reads.some(isOnField));
  const isSimple = ({ asksWhen, loops, expr }: GateClause): boolean =>
    asksWhen !== undefined && !loops && !/\?|\|\||&&/.test(sourceOf(gate.source, expr));
  if (!clauses.every(isSimple)) {
    return [{ offset: 0, length: 0, text: `${spellIsNegative(gate, read)} || ` }].concat(
      gate.expr.kind === "conditional" ? bracket(gate) : [],
    );
  }
  return clauses.flatMap((clause) => {
    const written = sourceOf(gate.source, (clause.reads.find(isOnField) as FieldUse).expr);
    return repairClause(gate.source, clause, read.converted ? `double(${written})` : written);
  });
}

function bracket({ expr: { span } }: ConditionAnalysis): SourceEdit[] {
  return [
    { offset: span.offset, length: 0, text: "(" },
    { offset: span.offset + span.length, length: 0, text: ")" },
  ];
}

function repairClause(source: string, clause: GateClause, number: string): SourceEdit[] {
  const { expr, asksWhen, parent } = clause;
  if (expr.kind === "compare" && /[<>]/.test(expr.operator)) {
    const [subject, limit] =
      expr.left.kind === "literal" ? [expr.right, expr.left] : [expr.left, expr.right];
    const isPlain = limit.kind === "literal" && Number(numericOf(limit.value)) >= 0;
    if (isPlain && sourceOf(source, subject) === number) {
      const trueAbove = expr.operator.startsWith(">") === (subject === expr.left);
      if (trueAbove !== asksWhen) return [];
      if (asksWhen && parent?.kind !== "not") {
        const within = `${expr.operator.endsWith("=") ? "<" : "<="} ${sourceOf(source, limit)}`;
        return [{ ...expr.span, text: `!(${number} >= 0.0 && ${number} ${within})` }];
      }
    }
  }
  const floor = asksWhen ? `${number} < 0.0 || ` : `${number} >= 0.0 && `;
  const bare = parent?.kind === (asksWhen ? "or" : "and") || standsAlone(source, expr);
  const { offset, length } = expr.span;
  return [
    { offset, length: 0, text: bare ? floor : `(${floor}` },
    { offset: offset + length, length: 0, text: bare ? "" : ")" },
  ];
}

/** A test that stands by itself: it loops where the field is in a list, and minds the gate's `has`. */
function spellIsNegative(gate: ConditionAnalysis, { field, converted }: FieldUse): string {
  const optional = gate.clauses
    .flatMap((clause) => clause.reads)
    .filter((read) => read.use === "presence" && holds(read.field, field));
  const mayBeAbsent = (depth: number): boolean =>
    optional.some((read) => read.field.steps.length === depth + 1);
  const spell = (outer: string, depth: number): string => {
    const step = field.steps[depth];
    if (step === undefined) return `${converted ? `double(${outer})` : outer} < 0.0`;
    if (step === ITEM) return `${outer}.exists(item, ${spell("item", depth + 1)})`;
    const test = spell(outer + spellStep(step), depth + 1);
    return mayBeAbsent(depth) ? `(${spellHas(outer, step)} && ${test})` : test;
  };
  return spell("input", 1);
}

function spellHas(outer: string, key: string): string {
  const step = spellStep(key);
  return step.startsWith(".") ? `has(${outer}${step})` : `${JSON.stringify(key)} in ${outer}`;
}
