import { ITEM, SchemaNode, type Step } from "../../../core/bundle/validate/types/schema.ts";
import { type Scope, timestampOf } from "../../../core/cel/index.ts";
import { isJsonObject, ownEntry } from "../../../core/protocol/json.ts";
import { HOUR_MS } from "../../../core/protocol/time.ts";
import { remembered } from "../../conditions/expressions.ts";
import { MAX_SAMPLE_SIZE, numbersFor, samplesOf, typesOf } from "../../conditions/samples.ts";
import { type Goal, goalOf } from "../../conditions/search.ts";
import type { Atom, ConditionAnalysis, FieldUse, GateClause } from "./analysis.ts";
import { holds, type InputField, isInput } from "./field.ts";

/** What building a scope costs, on top of evaluating in it. */
const SCOPE_COST = 4;
const A_MONDAY_NOON = Date.UTC(2030, 0, 7, 12);
/** Steps of seven hours meet every hour of the day, and every day of the week. */
const TIMES = Array.from({ length: 24 }, (_, step) =>
  timestampOf(A_MONDAY_NOON + step * 7 * HOUR_MS),
);
const DATES = ["2000-01-01T00:00:00Z", "2030-01-07T12:00:00Z", "2100-01-01T00:00:00Z"];

/** The fields that some conditions read and that can differ from call to call. */
export class Slots {
  /** Outer ones first. */
  readonly fields: readonly InputField[];
  readonly #analyses: readonly ConditionAnalysis[];
  /** Scopes to write values into, each with one of the smallest inputs. */
  readonly bases: readonly Scope[];
  readonly #input: SchemaNode;
  readonly #anything = SchemaNode.of();
  readonly #fieldsByAtom = new Map<Atom, InputField[]>();
  readonly #reads = new Map<string, { read: FieldUse; clause: GateClause }[]>();
  readonly #values = new Map<string, unknown[]>();

  constructor(analyses: readonly ConditionAnalysis[], input: SchemaNode, tool: Scope) {
    const inputs = samplesOf(input).filter(isJsonObject);
    this.bases = (inputs.length > 0 ? inputs : [{}]).map((it) => ({ ...tool, input: it }));
    this.#analyses = analyses;
    this.#input = input;
    const fields: InputField[] = [];
    for (const clause of analyses.flatMap((analysis) => analysis.clauses)) {
      for (const read of clause.reads.filter(({ field }) => varies(field))) {
        const reads = this.#reads.get(read.field.name) ?? [];
        if (reads.push({ read, clause }) === 1) fields.push(read.field);
        this.#reads.set(read.field.name, reads);
      }
    }
    this.fields = fields.sort((a, b) => a.steps.length - b.steps.length);
  }

  /** What it takes for a condition to have a result. `pin` fixes a field, whatever is chosen for it. */
  goalOf(
    condition: ConditionAnalysis,
    result: boolean,
    pin?: { name: string; value: unknown },
  ): Goal {
    return goalOf(condition.expr, result, (part, wanted) => {
      const atom = condition.atoms.get(part) as Atom;
      const fields = remembered(this.#fieldsByAtom, atom, () =>
        this.fields.filter((it) => atom.fields.some((read) => holds(it, read) || holds(read, it))),
      );
      return {
        unknowns: fields.map(({ name }) => name),
        cost: atom.cost + SCOPE_COST,
        holds: (choices) => {
          const scope = this.fill(this.bases[0] as Scope, fields, ({ name }) =>
            name === pin?.name ? pin.value : choices.get(name),
          );
          return condition.test(scope, part) === wanted;
        },
      };
    });
  }

  schemaOf(field: InputField, depth = field.steps.length): SchemaNode {
    if (!isInput(field)) return this.#anything;
    return field.steps.slice(1, depth).reduce((schema, step) => schema.at(step), this.#input);
  }

  /** The numbers around every limit that the conditions or the schema put on a field. */
  numbersFor(field: InputField): number[] {
    const reads = this.#reads.get(field.name) ?? [];
    return numbersFor(
      this.schemaOf(field),
      reads.flatMap(({ clause }) => clause.numbers),
    );
  }

  /** Values that fit the field's schema and make its clauses come out each way, the plainest first. */
  valuesOf(name: string): unknown[] {
    return remembered(this.#values, name, () => {
      const field = this.fields.find((it) => it.name === name) as InputField;
      const schema = this.schemaOf(field);
      return [...new Set(this.#propose(field))].filter((it) => it === undefined || schema.fits(it));
    });
  }

  /** A copy of `base` with the chosen values of some fields written into it. */
  fill(
    base: Scope,
    fields: readonly InputField[],
    choiceOf: (field: InputField) => unknown,
  ): Scope {
    let scope: unknown = base;
    const absent: InputField[] = [];
    for (const field of fields) {
      if (absent.some((outer) => holds(outer, field))) continue;
      const value = choiceOf(field);
      if (value === undefined || (Array.isArray(value) && value.length === 0)) absent.push(field);
      scope = this.#put(scope, field, 0, value);
    }
    return scope as Scope;
  }

  #put(outer: unknown, field: InputField, depth: number, value: unknown): unknown {
    if (depth === field.steps.length) return value;
    const step = field.steps[depth] as Step;
    if (step === ITEM) {
      const list = outer ?? samplesOf(this.schemaOf(field, depth)).find(Array.isArray);
      const items = Array.isArray(list) && list.length > 0 ? list : [undefined];
      return items.map((item) => this.#put(item, field, depth + 1, value));
    }
    const map = isJsonObject(outer)
      ? outer
      : samplesOf(this.schemaOf(field, depth)).find(isJsonObject);
    return { ...map, [step]: this.#put(ownEntry(map, step), field, depth + 1, value) };
  }

  #propose(field: InputField): unknown[] {
    if (field.name === "now") return TIMES;
    if (field.name === "history.untrusted") return [false, true];
    const numbers = this.numbersFor(field);
    if (field.steps[0] === "totals") return [0, ...numbers.filter((number) => number > 0)];

    const schema = this.schemaOf(field);
    const types = schema.variants.flatMap(typesOf);
    const reads = this.#reads.get(field.name) ?? [];
    const clauses = reads.map(({ clause }) => clause);
    const uses = new Set(reads.map(({ read }) => read.use));
    const texts = [...this.#textsFor(field), ...clauses.flatMap((clause) => clause.texts)];
    // For `input.owner == principal.id`, each must be able to take a value of the other.
    const shared = clauses
      .flatMap((clause) => clause.reads)
      .flatMap((read) => samplesOf(this.schemaOf(read.field)).slice(0, 2));
    const absent = uses.has("presence") ? [undefined] : [];
    const item = samplesOf(schema.at(ITEM))[0] ?? null;
    const sizes = numbers.filter((n) => Number.isInteger(n) && n >= 0 && n <= MAX_SAMPLE_SIZE);
    const sized = uses.has("size")
      ? sizes.flatMap((n) => ["a".repeat(n), Array(n).fill(item)])
      : [];

    if (uses.has("members") || types.includes("array")) {
      const lists = [
        [],
        ...texts.map((text) => [text]),
        texts,
        ...shared.map((it) => [it]),
        [item],
      ];
      const maps = types.includes("object") ? texts.map((key) => ({ [key]: item })) : [];
      return [...absent, ...lists, ...sized.filter(Array.isArray), ...samplesOf(schema), ...maps];
    }
    const numeric = uses.has("limit") || clauses.some((clause) => clause.numbers.length > 0);
    return [
      ...absent,
      ...sized,
      ...(uses.has("time") ? DATES : []),
      ...(numeric ? numbers : []),
      ...(reads.some(({ read }) => read.converted) ? numbers.map(String) : []),
      ...texts,
      ...(numeric || texts.length > 0 ? [] : [false, true]),
      ...samplesOf(schema),
      ...shared,
    ];
  }

  /** Values that pass the field's prefix, suffix and substring tests, alone and together. */
  #textsFor(field: InputField): string[] {
    const needles = this.#analyses
      .flatMap((analysis) => analysis.textTests)
      .flatMap((test) => (test.field.name === field.name ? test.needles : []))
      .slice(0, 16);
    const whole = needles.map(({ head, text, tail }) => head + text + tail);
    const alone = whole.map((text) => text.replace(/^@/, "user@").replace(/^\./, "www."));
    const addresses = whole.map((text) => `user@${text}`);
    const joined = whole.flatMap((a) => whole.map((b) => `${a}a${b}`));
    // These hold a text, and neither start nor end with it.
    const inside = [...alone, ...addresses].flatMap((text) => [`${text}a`, `a${text}`]);
    return [...alone, ...addresses, ...joined, ...inside];
  }
}

function varies({ name, steps }: InputField): boolean {
  if (steps.length === 1) return name === "now";
  return steps[0] !== "resource" && name !== "tool.name";
}
