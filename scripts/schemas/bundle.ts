import * as z from "zod";
import { bundleSchema } from "../../src/core/policy/spec.ts";
import { BUNDLE_HELP, type Help } from "./bundle-help.ts";
import { CONVERSION, type JsonSchema } from "./convert.ts";

/** Draft 7, which every editor reads. */
export function bundleJsonSchema(): JsonSchema {
  const { $schema, ...schema } = z.toJSONSchema(bundleSchema, { ...CONVERSION, target: "draft-7" });
  // Zod shares one object between the uses of a schema, and each use has its own description.
  const copy: JsonSchema = JSON.parse(JSON.stringify(schema));
  describe(copy, BUNDLE_HELP, "bundle");
  const description = "Agents, tools, roles and restrictions. `countersign check` finds far more.";
  return { $schema, title: "Countersign bundle", description, ...copy };
}

/** Looks through lists, unions and mappings of names for keys, each of which must have its help. */
function describe(schema: JsonSchema, help: Help, path: string): void {
  const { items, additionalProperties, anyOf = [], oneOf = [], properties = {} } = schema;
  for (const inner of [items, additionalProperties, ...anyOf, ...oneOf].flat()) {
    if (typeof inner === "object") describe(inner, help, path);
  }
  for (const [key, property] of Object.entries(properties)) {
    const entry = help[key];
    if (!entry) throw new Error(`${path}.${key} has no description in bundle-help.ts`);
    if (typeof property !== "object") continue;
    const { keys = {}, ...keywords } = typeof entry === "string" ? { description: entry } : entry;
    Object.assign(property, keywords);
    describe(property, keys, `${path}.${key}`);
  }
}
