import { findWarnings } from "../../tooling/lint/index.ts";
import { type Bundle, bundleSchema } from "../policy/spec.ts";
import { isError, type Problem, Report } from "./document/problem.ts";
import { readDocument } from "./document/read.ts";
import { checkShape } from "./document/shape.ts";
import { checkBundle } from "./validate/index.ts";
import { type Outline, outlineOf } from "./validate/outline.ts";

export type { Problem };

/** It is `ok` unless one of its problems is an error. They come in the file's order. */
export type BundleResult =
  { ok: true; bundle: Bundle; problems: Problem[] } | { ok: false; problems: Problem[] };

/** Reads a bundle's YAML or JSON text, and finds all its errors and warnings at once. */
export function readBundle(text: string): BundleResult {
  return read(text, [checkBundle, findWarnings]);
}

/** Refuses the same bundles, but spends nothing on warnings that nobody would read. */
export function readBundleWithoutWarnings(text: string): BundleResult {
  const result = read(text, [checkBundle]);
  return { ...result, problems: result.problems.filter(isError) };
}

function read(text: string, passes: ((outline: Outline, report: Report) => void)[]): BundleResult {
  const document = readDocument(text);
  if (!document.ok) return document;

  const report = new Report(document.locate);
  const draft = checkShape(bundleSchema, document.value, report);
  const outline = outlineOf(draft ?? {});
  for (const pass of passes) pass(outline, report);
  const { problems } = report;
  if (problems.some(isError)) return { ok: false, problems };
  // With no error reported, nothing was taken out of the draft.
  return { ok: true, bundle: draft as Bundle, problems };
}
