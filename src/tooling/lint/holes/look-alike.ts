import type { SchemaNode } from "../../../core/bundle/validate/types/schema.ts";
import { sourceOf } from "../../../core/cel/ast.ts";
import { sketchesOf } from "../../conditions/sketches.ts";
import type { ConditionAnalysis } from "./analysis.ts";
import { type Bypass, bypassFor, isDomain, spellTest, type TextKind } from "./bypasses.ts";
import type { InputField } from "./field.ts";
import { type Candidate, type PossibleHole, type SourceEdit, standsAlone } from "./repair.ts";
import type { Slots } from "./slots.ts";
import type { Needle, TextTest } from "./text-test.ts";

const KINDS: readonly (readonly [TextKind, RegExp])[] = [
  ["url", /^(url|uri|link|href|endpoint|webhook|origin)s?$/],
  ["host", /^(host|hostname|domain|server|ip)s?$/],
  ["address", /^(e?mail|to|cc|bcc|from|recipient|sender|address)(e?s)?$/],
  ["path", /^(path|file|filename|filepath|dir|directory|folder|cwd)s?$/],
];
const MAX_NEEDLES = 32;
const MAX_AFFIXES = 4;

/**
 * A test lets a look-alike through if that is free where a control is not: the same text, with
 * another name in it. So a test that lists what to ask about is never blamed.
 */
export function suspectLookAlike(
  gate: ConditionAnalysis,
  test: TextTest,
  slots: Slots,
): PossibleHole | undefined {
  const { field } = test;
  const schema = slots.schemaOf(field);
  const others = [
    ...gate.textTests.flatMap((it) => (it.field.name === field.name ? it.needles : [])),
    ...schema.variants.flatMap(({ pattern }) => needlesOfSchema(pattern)),
  ].slice(0, MAX_NEEDLES);
  const kind = kindOf(field, schema, others);
  const attempts: Candidate[] = [];
  let noun: string | undefined;
  for (const needle of test.needles.slice(0, MAX_NEEDLES)) {
    const bypass = bypassFor(needle, kind);
    if (!bypass) continue;
    noun ??= bypass.noun;
    for (const [value, control] of withAffixes(bypass, needle, others)) {
      if (!schema.fits(value)) continue;
      const provided = slots.goalOf(gate, true, { name: field.name, value: control });
      attempts.push({ value, provided });
    }
  }
  if (attempts.length === 0) return undefined;
  return {
    field,
    offset: test.expr.span.offset,
    cause: `a look-alike ${noun} satisfies this test of ${field.name}`,
    attempts,
    repair: () => [repair(gate.source, test, kind)],
  };
}

function needlesOfSchema(pattern = ""): Needle[] {
  return sketchesOf(pattern).flatMap(({ literal: text, atStart, atEnd }) =>
    atStart || atEnd
      ? [{ method: atStart ? "startsWith" : "endsWith", text, head: "", tail: "" }]
      : [],
  );
}

function kindOf({ steps }: InputField, schema: SchemaNode, needles: readonly Needle[]): TextKind {
  const formats = schema.variants.map(({ format = "" }) => format.replace(/^idn-|-reference$/, ""));
  const schemes = needles.some(({ head, text }) => (head + text).includes("://")) ? ["url"] : [];
  const words = (steps.findLast((step) => step) ?? "").split(/[\W_]+|(?<=[a-z])(?=[A-Z])/);
  for (const word of [...formats, ...schemes, ...words.reverse()]) {
    const found = KINDS.find(([, names]) => names.test(word.toLowerCase()));
    if (found) return found[0];
  }
  return "unknown";
}

/** Each look-alike and its control: as they are, then with what the field's other tests demand. */
function* withAffixes(
  { name, lookAlikes }: Bypass,
  own: Needle,
  others: readonly Needle[],
): Generator<[string, string]> {
  const affixes = (first: string, fits: (needle: Needle) => boolean): string[] => {
    const texts = others.filter((it) => !it.text.includes(name) && fits(it)).map((it) => it.text);
    return [...new Set(["", first, ...texts])].slice(0, MAX_AFFIXES + 1);
  };
  // An affix that settles the host by itself would make the look-alike an honest value.
  const heads = affixes(own.head, (it) => it.method === "startsWith" && !/:\/\/.+\//.test(it.text));
  const tails = affixes(
    own.tail,
    (it) => it.method !== "startsWith" && !isDomain(it.text.replace(/^.*@|^\./, "")),
  );
  for (const head of own.method === "startsWith" ? [""] : heads) {
    for (const tail of own.method === "endsWith" ? [""] : tails) {
      for (const lookAlike of lookAlikes) {
        const core = head.includes("://")
          ? lookAlike.replace(/^\w+:\/\/(www(?=\.))?/, "")
          : lookAlike;
        const start = head.endsWith("@") ? core.replace(/^user@/, "") : core;
        const dress = (middle: string): string => head + middle + tail;
        yield [dress(start), dress(start.replace(name, name.replace(/\w/g, "x")))];
      }
    }
  }
}

function repair(source: string, test: TextTest, kind: TextKind): SourceEdit {
  const { expr, needles, negated, plain } = test;
  const subject = sourceOf(source, test.subject);
  const options = new Set(
    needles.flatMap(
      (needle) =>
        bypassFor(needle, kind)?.strict(subject) ?? spellTest(subject, needle.method, needle.text),
    ),
  );
  const strict = [...options].map((it) => (options.size > 1 ? grouped(it) : it)).join(" || ");
  let text = negated ? `!(${strict})` : strict;
  if (!plain) text = `${sourceOf(source, expr)} ${negated ? "||" : "&&"} ${grouped(text)}`;
  const isOneCall = plain && !/ (==|&&|\|\|) /.test(text);
  return { ...expr.span, text: isOneCall || standsAlone(source, expr) ? text : `(${text})` };
}

function grouped(test: string): string {
  return / (&&|\|\|) /.test(test) ? `(${test})` : test;
}
