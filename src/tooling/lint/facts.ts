/** Warns where a condition trusts a declared fact more than it should. */
import type { Path, Report } from "../../core/bundle/document/problem.ts";
import {
  approversOf,
  factsOf,
  type Outline,
  type Site,
  sitesOf,
  type ToolTarget,
} from "../../core/bundle/validate/outline.ts";
import { type Expr, pathOf, readOf, walk } from "../../core/cel/ast.ts";
import { PRINCIPALS_VARIABLES } from "../../core/policy/lazy-condition.ts";
import { nearestName } from "../../core/protocol/text.ts";
import { allOf, anyOf, type Goal, goalOf } from "../conditions/search.ts";
import { Solver } from "../conditions/solver.ts";

/** Past this, a fact is taken to be able to free a call. */
const MOST_WORK = 20_000;

interface FactRead {
  /** Undefined where `facts` is read as a whole. */
  name: string | undefined;
  at: Expr;
}

/** One expression over the calls of some tools. */
interface Reader {
  path: Path;
  expr: Expr;
  targets: readonly ToolTarget[];
  /** The result that frees a call. Undefined if any change of its value may. */
  freesWhen?: boolean;
}

export function checkFactUse(outline: Outline, report: Report): void {
  if (outline.tools.every(({ spec }) => !spec.facts)) return;
  const untrusted = new Set(
    outline.tools.flatMap(({ spec }) => (spec.untrusted && spec.name) || []),
  );
  for (const site of sitesOf(outline)) {
    for (const reader of readersIn(site, outline)) {
      const reads = readsIn(reader.expr);
      if (reads.length === 0) continue;
      checkNames(reader, reads, report);
      checkTrust(reader, reads, untrusted, report);
    }
  }
}

function* readersIn(site: Site, outline: Outline): Generator<Reader> {
  const { kind, path, condition, rule, targets = [] } = site;
  const freesWhen = kind === "sum" ? undefined : kind === "permission";
  if (condition) yield { path, targets, freesWhen, expr: condition.expr };
  for (const { spec, path } of rule ? approversOf(rule) : []) {
    if (spec.principals === undefined) continue;
    const parsed = outline.parse(spec.principals, PRINCIPALS_VARIABLES);
    if (parsed.ok) yield { path: [...path, "principals"], targets, expr: parsed.expr };
  }
}

function readsIn(root: Expr): FactRead[] {
  const reads: FactRead[] = [];
  const named = new Set<Expr>();
  walk(root, (at, bound) => {
    if (bound.includes("facts")) return;
    const read = readOf(at);
    if (read && pathOf(read.target) === "facts") {
      named.add(read.target);
      reads.push({ name: read.field, at });
    } else if (at.kind === "variable" && at.name === "facts" && !named.has(at)) {
      reads.push({ name: undefined, at });
    }
  });
  return reads;
}

/** A backend may submit facts of its own, so only a name that is close to a declared one is suspect. */
function checkNames({ path, targets }: Reader, reads: FactRead[], report: Report): void {
  const declared = new Set(targets.flatMap(({ tool }) => Object.keys(tool.spec.facts ?? {})));
  for (const [name, [first]] of Map.groupBy(reads, (it) => it.name)) {
    const nearest = name !== undefined && !declared.has(name) && nearestName(name, declared);
    if (!nearest || !first) continue;
    const message = `no fact "${name}" is declared, so only a backend can give it; did you mean "${nearest}"?`;
    report.warning("unknown_fact", path, message, first.at.span.offset);
  }
}

function checkTrust(
  reader: Reader,
  reads: FactRead[],
  untrusted: ReadonlySet<string>,
  report: Report,
): void {
  const checked = new Set<string>();
  for (const { name, from } of reader.targets.flatMap(({ tool }) => factsOf(tool))) {
    const source = from.find(({ spec }) => untrusted.has(spec));
    const read = reads.find((it) => (it.name ?? name) === name);
    if (!source || !read || checked.has(name)) continue;
    checked.add(name);
    if (!canFree(reader, name)) continue;
    const message = `facts.${name} comes from "${source.spec}", which is untrusted, so whoever writes that output can free a call; take the fact from another tool, or let it only add a reason to ask`;
    report.warning("untrusted_fact", reader.path, message, read.at.span.offset);
  }
}

/** Whether some value of the fact may free a call that is held while it is absent. */
function canFree({ expr, freesWhen }: Reader, name: string): boolean {
  if (freesWhen === undefined) return true;
  const solver = new Solver();
  const given =
    (isPresent: boolean) =>
    (test: Expr, wanted: boolean): Goal => {
      const reads = readsIn(test).filter((it) => (it.name ?? name) === name);
      if (reads.length === 0) return solver.goalOf(test, wanted);
      // Any test of its value may go either way. With the fact absent it fails, which holds a call too.
      const testsPresence = test.kind === "has" && reads[0]?.at === test;
      return testsPresence && wanted !== isPresent ? anyOf([]) : allOf([]);
    };
  const goal = allOf([
    goalOf(expr, freesWhen, given(true)),
    goalOf(expr, !freesWhen, given(false)),
  ]);
  return solver.isSatisfiable(goal, { left: MOST_WORK }) ?? true;
}
