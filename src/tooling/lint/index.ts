import type { Report } from "../../core/bundle/document/problem.ts";
import type { Outline } from "../../core/bundle/validate/outline.ts";
import { checkEffects } from "./effects.ts";
import { checkHoles } from "./holes/index.ts";

const CHECKS = [checkEffects, checkHoles];

/** Reports what works, but is probably not what its author meant. None of these finds an error. */
export function findWarnings(outline: Outline, report: Report): void {
  for (const check of CHECKS) check(outline, report);
}
