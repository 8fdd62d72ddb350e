import { type Bundle, bundleSchema } from "../policy/spec.ts";
import { isError, type Problem, Report } from "./document/problem.ts";
import { readDocument } from "./document/read.ts";
import { checkShape } from "./document/shape.ts";
import {
  checkAuditSink,
  checkBackends,
  checkProviders,
  checkTimeouts,
  checkWebhook,
} from "./validate/backends.ts";
import { checkChannels } from "./validate/channels.ts";
import { checkConditions } from "./validate/conditions.ts";
import { checkFacts } from "./validate/facts.ts";
import { checkApprovals, checkGates, checkRunsAt, checkTotals } from "./validate/gates.ts";
import { checkInputSchemas } from "./validate/input-schemas.ts";
import { checkMcp } from "./validate/mcp.ts";
import { type Outline, outlineOf } from "./validate/outline.ts";
import {
  checkDuplicates,
  checkInheritance,
  checkPatterns,
  checkReferences,
  checkResourceTypes,
  checkRestrictions,
} from "./validate/structure.ts";
import { checkTypes, checkValueTypes } from "./validate/types/index.ts";

export type { Problem };

/** It is `ok` unless one of its problems is an error. They come in the file's order. */
export type BundleResult =
  { ok: true; bundle: Bundle; problems: Problem[] } | { ok: false; problems: Problem[] };

/** Reads a bundle's YAML or JSON text and finds all its errors. `tooling/lint` adds the warnings. */
export function readBundleWithoutWarnings(text: string): BundleResult {
  const result = readBundleWith(text);
  return { ...result, problems: result.problems.filter(isError) };
}

export function readBundleWith(
  text: string,
  lint?: (outline: Outline, report: Report) => void,
): BundleResult {
  const document = readDocument(text);
  if (!document.ok) return document;

  const report = new Report(document.locate);
  const draft = checkShape(bundleSchema, document.value, report);
  const outline = outlineOf(draft ?? {});
  for (const check of CHECKS) check(outline, report);
  lint?.(outline, report);
  const { problems } = report;
  if (problems.some(isError)) return { ok: false, problems };
  // With no error reported, nothing was taken out of the draft.
  return { ok: true, bundle: draft as Bundle, problems };
}

/** What the zod schema cannot check: whether the parts of a bundle fit together. */
const CHECKS = [
  checkReferences,
  checkDuplicates,
  checkPatterns,
  checkInheritance,
  checkResourceTypes,
  checkRestrictions,
  checkConditions,
  checkGates,
  checkRunsAt,
  checkApprovals,
  checkTotals,
  checkFacts,
  checkTimeouts,
  checkBackends,
  checkMcp,
  checkProviders,
  checkWebhook,
  checkAuditSink,
  checkChannels,
  checkInputSchemas,
  // After the schemas, since it reads only those that were found sound.
  checkTypes,
  checkValueTypes,
];
