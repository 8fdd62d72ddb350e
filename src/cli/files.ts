import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import { getSystemErrorMap } from "node:util";
import { formatBytes, LIMITS } from "../core/protocol/limits.ts";
import { CliError } from "./command.ts";

export interface SourceFile {
  /** As the person typed it. */
  path: string;
  text: string;
}

/** Reads any file that the user names. It keeps a UTF-8 BOM and CRLF, which the parsers take. */
export async function readSource(
  path: string,
  limitBytes: number = LIMITS.bundleBytes,
): Promise<SourceFile> {
  // `end` is inclusive, so at most one byte past the limit is read, from a pipe too.
  const bytes = await buffer(createReadStream(path, { end: limitBytes })).catch((error) => {
    throw explainFileError(error, path) ?? error;
  });
  if (bytes.length > limitBytes) {
    throw new CliError(
      "too_large",
      `${path} is larger than the limit of ${formatBytes(limitBytes)}`,
    );
  }
  // Windows PowerShell's `>` writes UTF-16.
  const isUtf16 = bytes[0] === 0xff && bytes[1] === 0xfe;
  return { path, text: bytes.toString(isUtf16 ? "utf16le" : "utf8") };
}

/** Undefined for an error that is not the file system's. */
export function explainFileError(error: unknown, path?: string): CliError | undefined {
  if (!(error instanceof Error)) return undefined;
  const { errno, path: where = path }: NodeJS.ErrnoException = error;
  if (errno === undefined || where === undefined) return undefined;
  const [name, cause] = getSystemErrorMap().get(errno) ?? ["", `system error ${errno}`];
  return new CliError("file", `${where}: ${name === "EISDIR" ? "is a folder, not a file" : cause}`);
}
