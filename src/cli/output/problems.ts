import { isError, type Problem } from "../../core/bundle/document/problem.ts";
import { normalized } from "../../core/bundle/document/syntax.ts";
import { EXIT, type ExitCode } from "../command.ts";
import type { SourceFile } from "../files.ts";
import type { Output } from "./output.ts";
import { counted, harmless, type Line, styled } from "./text.ts";

/** How much of a line is shown on each side of a problem. Minified JSON is all one line. */
const CONTEXT = 80;
const TOKEN = /^(?:"(?:[^"\\]|\\.)*"|'[^']*'|[\p{L}\p{N}_$.-]+)/u;
const COLOURS = { error: "red", warning: "yellow" } as const;

/** Each problem as a compiler would print it, with its source underlined. */
export function problemLines({ path, text }: SourceFile, problems: Problem[]): Line[] {
  const source = normalized(text).split("\n");
  return problems.flatMap(({ severity, code, message, line, column, example }): Line[] => {
    const colour = COLOURS[severity];
    const { before, token, after } = excerpt(source[line - 1] ?? "", column - 1);
    const gutter = ` ${line} | `;
    return [
      [
        styled("bold", `${path}:${line}:${column}: `),
        styled(["bold", colour], severity),
        `: ${message} `,
        styled("dim", `[${code}]`),
      ],
      [styled("dim", gutter), before + token + after],
      [
        styled("dim", "| ".padStart(gutter.length)),
        " ".repeat(before.length),
        styled(colour, "^".repeat(token.length || 1)),
      ],
      ...(example === undefined
        ? []
        : [[styled("dim", "= ".padStart(gutter.length)), `example: ${JSON.stringify(example)}`]]),
      "",
    ];
  });
}

/** Such as "1 error and 2 warnings". */
export function tally(problems: Problem[]): string {
  const errors = problems.filter(isError).length;
  const counts = Object.entries({ error: errors, warning: problems.length - errors });
  const parts = counts.flatMap(([noun, count]) => (count > 0 ? counted(count, noun) : []));
  return parts.join(" and ") || "no problems";
}

/** In printed form, so that the underline is measured on what the person sees. */
function excerpt(line: string, at: number): Record<"before" | "token" | "after", string> {
  const printed = (text: string): string => harmless(text.replaceAll("\t", " "));
  const rest = line.slice(at, at + CONTEXT);
  const token = TOKEN.exec(rest)?.[0] ?? "";
  return {
    before: (at > CONTEXT ? "…" : "") + printed(line.slice(Math.max(0, at - CONTEXT), at)),
    token: printed(token),
    after: printed(rest.slice(token.length)) + (line.length > at + CONTEXT ? "…" : ""),
  };
}

export interface InvalidFile {
  file: SourceFile;
  problems: Problem[];
}

/** For a command that reads several files, so that each problem names its own. */
export function refuseFiles(output: Output, invalid: InvalidFile[], consequence: string): ExitCode {
  const problems = invalid.flatMap(({ file, problems }) =>
    problems.map((problem) => ({ file: file.path, ...problem })),
  );
  output.result({ problems }, [
    ...invalid.flatMap((it) => problemLines(it.file, it.problems)),
    `${counted(problems.length, "problem")}. ${consequence}`,
  ]);
  return EXIT.failed;
}
