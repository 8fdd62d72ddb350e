import { spend, spendOnText, stepsLeft } from "../../cel/budget.ts";
import { searchCached } from "../../cel/regex.ts";
import { widthAt } from "../../cel/strings.ts";
import { type PatternNode, parsePattern, toRe2 } from "./pattern-syntax.ts";

/** Must be run `withinBudget`. */
export type PatternTest = (text: string) => boolean;

/**
 * RE2 takes linear time, but has no lookaround or backreference, and is charged for its worst case.
 * What it cannot read or afford is matched by backtracking, which stops when the steps run out.
 */
export function compileSchemaPattern(source: string): PatternTest {
  const re2 = toRe2(source);
  let tree: PatternNode | undefined;
  return (text) => {
    // A small share, so that RE2's estimate for many ordinary strings cannot use up the budget.
    const found = re2 === undefined ? undefined : searchCached(re2, text, stepsLeft() / 8);
    if (found !== undefined) return found;
    tree ??= parsePattern(source);
    return searchByBacktracking(tree, text);
  };
}

type Repeat = Extract<PatternNode, { kind: "repeat" }>;
type Captures = ReadonlyMap<string, string>;

type Task =
  | PatternNode
  | { kind: "capture"; names: string[]; from: number }
  | { kind: "nextTurn"; repeat: Repeat; turns: number; from: number }
  /** A greedy run of single characters gives one back, so a long run is one choice to remember. */
  | { kind: "giveBack"; spare: number };

/** What is left to match, as a list whose tail is shared between choices. */
type Continuation = { task: Task; rest: Continuation } | undefined;

interface State {
  todo: Continuation;
  at: number;
  captures: Captures;
}

/** Bounds memory, as the steps bound time. */
const MAX_CHOICES = 100_000;
/** For one search. A short text that takes more than this is backtracking out of control. */
const MAX_STEPS = { base: 100_000, perCharacter: 100 };
const NO_CAPTURES: Captures = new Map();

/** Whether the pattern matches anywhere in the text. Must be run `withinBudget`. */
function searchByBacktracking(pattern: PatternNode, text: string): boolean {
  const stopAt = stepsLeft() - MAX_STEPS.base - MAX_STEPS.perCharacter * text.length;
  const isAnchored =
    pattern.kind === "group" &&
    pattern.branches.every(([first]) => first?.kind === "assertion" && first.regex.source === "^");
  for (let at = 0; at <= (isAnchored ? 0 : text.length); at += widthAt(text, at)) {
    if (matchAt(pattern, text, at, NO_CAPTURES, false, stopAt)) return true;
  }
  return false;
}

function matchAt(
  pattern: PatternNode,
  text: string,
  start: number,
  known: Captures,
  backward: boolean,
  stopAt: number,
): Captures | undefined {
  const choices: State[] = [];

  /** The position after one character that `regex` matches, in the direction of reading. */
  function read(regex: RegExp, at: number): number | undefined {
    if (backward && at === 0) return undefined;
    const from = backward ? at - widthAt(text, at - 2) : at;
    regex.lastIndex = from;
    if (!regex.test(text)) return undefined;
    return backward ? from : regex.lastIndex;
  }

  function turn(repeat: Repeat, turns: number, { todo, at, captures }: State): State {
    const leave = { todo, at, captures };
    if (turns >= repeat.max) return leave;
    const rest: Continuation = {
      task: { kind: "nextTurn", repeat, turns: turns + 1, from: at },
      rest: todo,
    };
    const enter = {
      todo: { task: repeat.body, rest },
      at,
      captures: withCaptures(captures, repeat.inner, ""),
    };
    if (turns < repeat.min) return enter;
    choices.push(repeat.lazy ? enter : leave);
    return repeat.lazy ? leave : enter;
  }

  function run(regex: RegExp, { min, max }: Repeat, state: State): State | undefined {
    let count = 0;
    for (; count < max; count++) {
      spend(1);
      const next = read(regex, state.at);
      if (next === undefined) break;
      state.at = next;
    }
    return count < min ? undefined : offer(count - min, state);
  }

  function offer(spare: number, state: State): State {
    if (spare > 0)
      choices.push({ ...state, todo: { task: { kind: "giveBack", spare }, rest: state.todo } });
    return state;
  }

  /** The state after a task, or `undefined` if it fails. */
  function perform(task: Task, state: State): State | undefined {
    const { todo, at, captures } = state;
    switch (task.kind) {
      case "character": {
        const next = read(task.regex, at);
        return next === undefined ? undefined : { todo, at: next, captures };
      }
      case "assertion":
        task.regex.lastIndex = at;
        return task.regex.test(text) ? state : undefined;
      case "backreference": {
        const wanted = captures.get(task.group) ?? "";
        spendOnText(wanted.length);
        const next = backward ? at - wanted.length : at + wanted.length;
        const found = text.substring(at, next);
        const isSame = task.ignoreCase
          ? found.toLowerCase() === wanted.toLowerCase()
          : found === wanted;
        return isSame ? { todo, at: next, captures } : undefined;
      }
      case "group": {
        const { names, branches } = task;
        const after: Continuation =
          names.length > 0 ? { task: { kind: "capture", names, from: at }, rest: todo } : todo;
        for (const terms of branches.toReversed()) {
          spend(terms.length + 1);
          const inOrder = backward ? terms.toReversed() : terms;
          choices.push({
            todo: inOrder.reduceRight<Continuation>((rest, task) => ({ task, rest }), after),
            at,
            captures,
          });
        }
        return choices.pop();
      }
      case "capture":
        return {
          todo,
          at,
          captures: withCaptures(captures, task.names, text.substring(task.from, at)),
        };
      case "lookaround": {
        const found = matchAt(task.body, text, at, captures, task.behind, stopAt);
        if (task.negated) return found ? undefined : state;
        return found && { todo, at, captures: found };
      }
      case "repeat":
        return task.body.kind === "character" && !task.lazy
          ? run(task.body.regex, task, state)
          : turn(task, 0, state);
      case "nextTurn":
        // An optional turn that matched nothing would repeat for ever.
        return at === task.from && task.turns > task.repeat.min
          ? undefined
          : turn(task.repeat, task.turns, state);
      case "giveBack":
        return offer(task.spare - 1, {
          todo,
          at: backward ? at + widthAt(text, at) : at - widthAt(text, at - 2),
          captures,
        });
    }
  }

  let state: State | undefined = {
    todo: { task: pattern, rest: undefined },
    at: start,
    captures: known,
  };
  while (state?.todo) {
    spend(choices.length > MAX_CHOICES || stepsLeft() < stopAt ? Infinity : 2);
    const { task, rest }: NonNullable<Continuation> = state.todo;
    state = perform(task, { todo: rest, at: state.at, captures: state.captures }) ?? choices.pop();
  }
  return state?.captures;
}

function withCaptures(captures: Captures, names: readonly string[], value: string): Captures {
  if (names.length === 0) return captures;
  spend(4 + captures.size + names.length);
  const changed = new Map(captures);
  for (const name of names) changed.set(name, value);
  return changed;
}
