import type { Scope } from "../../../core/cel/index.ts";
import type { Atom, Logic } from "./analysis.ts";
import { holds, type InputField } from "./field.ts";
import type { Assignment, Slots } from "./slots.ts";

/** Has an atom evaluated with this value for a field, whatever the search chooses for it. */
export interface Pin {
  readonly field: InputField;
  readonly value: unknown;
}

interface AtomGoal {
  readonly atom: Atom;
  readonly wanted: boolean;
  readonly pin: Pin | undefined;
}

export type Goal = AtomGoal | { readonly every: boolean; readonly parts: readonly Goal[] };

/** Work that may still be done, in nodes of conditions evaluated. */
export interface Meter {
  left: number;
}

/** What building a scope costs, beside evaluating in it. */
const OVERHEAD = 4;

export const allOf = (parts: Goal[]): Goal => ({ every: true, parts });
export const anyOf = (parts: Goal[]): Goal => ({ every: false, parts });

/** What it takes for a condition to come out as wanted. An error is neither result. */
export function goalOf(logic: Logic, wanted: boolean, pin?: Pin): Goal {
  switch (logic.kind) {
    case "atom":
      return { atom: logic, wanted, pin };
    case "not":
      return goalOf(logic.operand, !wanted, pin);
    case "conditional":
      return anyOf([
        allOf([goalOf(logic.test, true, pin), goalOf(logic.ifTrue, wanted, pin)]),
        allOf([goalOf(logic.test, false, pin), goalOf(logic.ifFalse, wanted, pin)]),
      ]);
    default: {
      const parts = logic.operands.map((operand) => goalOf(operand, wanted, pin));
      return { every: (logic.kind === "and") === wanted, parts };
    }
  }
}

function atomsOf(goal: Goal): AtomGoal[] {
  return "atom" in goal ? [goal] : goal.parts.flatMap(atomsOf);
}

/** Chooses values one field at a time, and backs out as soon as the goal is out of reach. */
export class ExampleSearch {
  readonly #slots: Slots;
  readonly #base: Scope;
  readonly #meter: Meter;
  readonly #fieldsByAtom = new Map<Atom, InputField[]>();

  constructor(slots: Slots, base: Scope, meter: Meter) {
    this.#slots = slots;
    this.#base = base;
    this.#meter = meter;
  }

  *solve(goal: Goal, choices: Assignment): Generator<Assignment> {
    const rest = this.#reduce(goal, choices);
    if (rest === true) yield choices;
    if (typeof rest === "boolean") return;
    let first = rest;
    while ("parts" in first) first = first.parts[0] as Goal;
    const field = this.#openField(first, choices) as InputField;
    const tests = atomsOf(rest).filter(({ atom }) => this.#fieldsOf(atom).includes(field));
    // Many values make the field's tests come out alike. If one leads nowhere, so do the others.
    const deadEnds = new Set<string>();
    for (const [index, value] of this.#slots.valuesOf(field).entries()) {
      if (this.#meter.left <= 0) return;
      const next = new Map(choices).set(field.name, value);
      const results = tests
        .map((it) => (this.#openField(it, next) ? index : this.#meets(it, next)))
        .join();
      if (deadEnds.has(results)) continue;
      deadEnds.add(results);
      for (const solution of this.solve(rest, next)) {
        deadEnds.delete(results);
        yield solution;
      }
    }
  }

  /** What is left of a goal once every atom whose fields are all chosen has been evaluated. */
  #reduce(goal: Goal, choices: Assignment): Goal | boolean {
    if (this.#meter.left-- <= 0) return false;
    if ("atom" in goal) return this.#openField(goal, choices) ? goal : this.#meets(goal, choices);
    const parts: Goal[] = [];
    for (const part of goal.parts) {
      const rest = this.#reduce(part, choices);
      if (typeof rest !== "boolean") parts.push(rest);
      else if (rest !== goal.every) return rest;
    }
    return parts.length === 0 ? goal.every : { every: goal.every, parts };
  }

  #meets({ atom, wanted, pin }: AtomGoal, choices: Assignment): boolean {
    this.#meter.left -= atom.cost + OVERHEAD;
    const scope = this.#slots.fill(this.#base, this.#fieldsOf(atom), ({ name }) =>
      name === pin?.field.name ? pin.value : choices.get(name),
    );
    return atom.condition.test(scope) === wanted;
  }

  #openField({ atom }: AtomGoal, choices: Assignment): InputField | undefined {
    return this.#fieldsOf(atom).find(({ name }) => !choices.has(name));
  }

  #fieldsOf(atom: Atom): InputField[] {
    const fieldsByAtom =
      this.#fieldsByAtom.get(atom) ??
      this.#slots.fields.filter((slot) =>
        atom.fields.some((read) => holds(slot, read) || holds(read, slot)),
      );
    this.#fieldsByAtom.set(atom, fieldsByAtom);
    return fieldsByAtom;
  }
}
