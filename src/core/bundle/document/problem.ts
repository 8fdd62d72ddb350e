import type { Json } from "../../protocol/json.ts";
import { suggestionFor } from "../../protocol/text.ts";

export type Path = readonly (string | number)[];

export interface Position {
  line: number;
  column: number;
}

export interface Problem extends Position {
  severity: "error" | "warning";
  code: string;
  /** Such as `agents.assistant.tools[1].authorize`; empty for the document as a whole. */
  path: string;
  message: string;
  /** A tool input that shows the problem. */
  example?: Json;
}

/** Where to point at a path: its key, its value, or an offset into its text. */
export type Spot = "key" | "value" | number;
export type Locate = (path: Path, spot: Spot) => Position;

/** Each suggestion reads every name, so a file full of mistakes would take quadratic time. */
const MAX_SUGGESTIONS = 100;

/** Collects the problems of one document. */
export class Report {
  readonly #problems: Problem[] = [];
  readonly #mentioned = new Set<string>();
  readonly #locate: Locate;

  constructor(locate: Locate) {
    this.#locate = locate;
  }

  error(code: string, path: Path, message: string, spot: Spot = "value"): void {
    this.#add({ severity: "error", code, message }, path, spot);
  }

  /** For what fails closed or may be meant. It never stops a publication. */
  warning(code: string, path: Path, message: string, spot: Spot = "value", example?: Json): void {
    const shown = example !== undefined && { example };
    this.#add({ severity: "warning", code, message, ...shown }, path, spot);
  }

  /** Whether a problem lies at or under a path, or else at that offset into its text. */
  mentions(path: Path, offset?: number): boolean {
    return this.#mentioned.has(formatPath(offset === undefined ? path : [...path, offset]));
  }

  suggest(name: string, known: Iterable<string>): string {
    return this.#problems.length < MAX_SUGGESTIONS ? suggestionFor(name, known) : "";
  }

  get problems(): Problem[] {
    return this.#problems.toSorted(byPosition);
  }

  #add(problem: Omit<Problem, keyof Position | "path">, path: Path, spot: Spot): void {
    this.#problems.push({ ...problem, path: formatPath(path), ...this.#locate(path, spot) });
    const steps = typeof spot === "number" ? [...path, spot] : path;
    for (const depth of steps.keys()) this.#mentioned.add(formatPath(steps.slice(0, depth + 1)));
  }
}

export function isError({ severity }: Problem): boolean {
  return severity === "error";
}

export function byPosition(a: Position, b: Position): number {
  return a.line - b.line || a.column - b.column;
}

export function formatPath(path: Path): string {
  return path
    .map((key, index) => {
      if (typeof key === "number" || !/^[\w$-]+$/.test(key)) return `[${JSON.stringify(key)}]`;
      return index === 0 ? key : `.${key}`;
    })
    .join("");
}
