import { BUILT_IN_ACTIONS } from "../../policy/spec.ts";
import type { Report } from "../document/problem.ts";
import type { Outline } from "./outline.ts";

/** Every resource has these, beside its attributes. */
const OWN_FIELDS = ["id", "tenantId"];

export function checkResourceTypes({ bundle }: Outline, report: Report): void {
  for (const [type, spec] of Object.entries(bundle.resourceTypes ?? {})) {
    const path = ["resourceTypes", type];
    if (BUILT_IN_ACTIONS.has(type) || type === "*") {
      report.error("reserved_name", path, `"${type}" is reserved; choose another name`, "key");
    }
    const attributes = Object.keys(spec?.attributes ?? {});
    for (const name of OWN_FIELDS.filter((field) => attributes.includes(field))) {
      const message = `every resource has "${name}", so it cannot be declared as an attribute`;
      report.error("reserved_name", [...path, "attributes", name], message, "key");
    }
    const fields = new Set([...OWN_FIELDS, ...attributes]);
    for (const name of Object.keys(spec?.columns ?? {})) {
      if (fields.has(name)) continue;
      const message = `${type} has no attribute "${name}"${report.suggest(name, fields)}`;
      report.error("unknown_attribute", [...path, "columns", name], message, "key");
    }
  }
}
