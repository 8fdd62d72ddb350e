import type { Problem } from "../../core/bundle/read.ts";
import { EXIT, type ExitCode } from "../command.ts";
import type { SourceFile } from "../files.ts";
import type { Output } from "./output.ts";
import { problemLines } from "./problems.ts";
import { counted } from "./text.ts";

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
