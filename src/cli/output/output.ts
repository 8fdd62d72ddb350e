import { harmless, type Line, render, styled } from "./text.ts";

/** All that a command prints goes through here, so no outside text reaches a terminal raw. */
export class Output {
  readonly #isJson: boolean;

  constructor(isJson: boolean) {
    this.#isJson = isJson;
  }

  /** The command's result: `data` under `--json`, and otherwise `lines`. */
  result(data: object, lines: Line[]): void {
    if (this.#isJson) process.stdout.write(`${harmless(JSON.stringify(data))}\n`);
    else write(process.stdout, lines);
  }

  fail({ code, message }: { code: string; message: string }): void {
    if (this.#isJson) this.result({ error: { code, message } }, []);
    else write(process.stderr, [[styled(["bold", "red"], "error"), `: ${message}`]]);
  }
}

function write(stream: NodeJS.WriteStream, lines: Line[]): void {
  stream.write(lines.map((line) => `${render(line, stream)}\n`).join(""));
}

/**
 * Writes part of a long result, which must be harmless already, and waits until it has been taken.
 * False means that the reader has left, as `head` does.
 */
export function writePart(text: string): Promise<boolean> {
  return new Promise((resolve, reject) => {
    process.stdout.write(text, (error?: NodeJS.ErrnoException | null) => {
      if (error && error.code !== "EPIPE") reject(error);
      else resolve(!error);
    });
  });
}

/** A remark for the person, on standard error so that it stays out of the result. */
export function remark(line: Line): void {
  process.stderr.write(`${render(line, process.stderr)}\n`);
}
