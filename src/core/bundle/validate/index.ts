import type { Report } from "../document/problem.ts";
import { checkApprovals, checkTotals } from "./approvals.ts";
import { checkBackends, checkWebhook } from "./backends.ts";
import { checkConditions } from "./conditions.ts";
import { checkDuplicates } from "./duplicates.ts";
import { checkGates } from "./gates.ts";
import { checkInheritance } from "./inheritance.ts";
import { checkInputSchemas } from "./input-schemas.ts";
import { checkMcp } from "./mcp.ts";
import type { Outline } from "./outline.ts";
import { checkReferences } from "./references.ts";
import { checkResourceTypes } from "./resource-types.ts";
import { checkRestrictions } from "./restrictions.ts";
import { checkRunsAt } from "./runs-at.ts";
import { checkTimeouts } from "./timeouts.ts";
import { checkTypes } from "./types/index.ts";

const CHECKS = [
  checkReferences,
  checkDuplicates,
  checkInheritance,
  checkResourceTypes,
  checkRestrictions,
  checkConditions,
  checkGates,
  checkRunsAt,
  checkApprovals,
  checkTotals,
  checkTimeouts,
  checkBackends,
  checkMcp,
  checkWebhook,
  checkInputSchemas,
  // After the schemas, since it reads only those that were found sound.
  checkTypes,
];

/** Reports what a schema cannot see: whether the parts of a bundle make sense together. */
export function checkBundle(outline: Outline, report: Report): void {
  for (const check of CHECKS) check(outline, report);
}
