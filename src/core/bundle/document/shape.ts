import * as z from "zod";
import { isJsonObject, type Json } from "../../protocol/json.ts";
import { formatPath, type Path, type Report } from "./problem.ts";

/** A document in which whatever broke its schema is undefined, so that the rest can be checked. */
export type PartlyValid<T> = T extends readonly (infer Item)[]
  ? (PartlyValid<Item> | undefined)[]
  : T extends object
    ? { [Key in keyof T]?: PartlyValid<T[Key]> }
    : T;

const TYPE_NAMES: Readonly<Record<string, string>> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "a mapping",
  record: "a mapping",
};

/** Reports where a value, found at `base`, breaks a schema, and returns a copy of what is sound. */
export function checkShape<T>(
  schema: z.ZodType<T>,
  value: Json,
  report: Report,
  base: Path = [],
): PartlyValid<T> | undefined {
  const keysAt = new Map<string, string[]>();
  const { error } = schema.safeParse(value, {
    reportInput: true,
    error: (issue) => {
      // Only here does zod say which object refused a key, and so which keys it would take.
      if (issue.code === "unrecognized_keys" && issue.inst instanceof z.ZodObject) {
        keysAt.set(JSON.stringify(issue.path ?? []), Object.keys(issue.inst.shape));
      }
      return complaintOf(issue, report);
    },
  });

  const holder = { draft: JSON.parse(JSON.stringify(value)) };
  for (const issue of error?.issues ?? []) {
    const inner = issue.path.filter((key) => typeof key !== "symbol");
    const path = [...base, ...inner];
    const subject = subjectOf(path);
    if (issue.code === "unrecognized_keys") {
      const known = keysAt.get(JSON.stringify(inner)) ?? [];
      for (const key of issue.keys) {
        const message = `unknown key "${key}"${report.suggest(key, known)}`;
        report.error("unknown_key", [...path, key], message, "key");
      }
      continue;
    }
    if (issue.code === "invalid_key") {
      const message = `the name "${path.at(-1)}" ${issue.issues[0]?.message}`;
      report.error("invalid_name", path, message, "key");
    } else if (issue.input === undefined) {
      report.error("missing_key", path, `${subject} is missing; it ${issue.message}`);
    } else {
      report.error("invalid_value", path, `${subject} ${issue.message}`);
    }
    blank(holder, ["draft", ...inner]);
  }
  return holder.draft;
}

function subjectOf(path: Path): string {
  const lastName = path.findLastIndex((key) => typeof key === "string");
  return formatPath(path.slice(Math.max(lastName, 0))) || "the document";
}

function complaintOf(issue: z.core.$ZodRawIssue, report: Report): string {
  const { input } = issue;
  if (issue.code === "invalid_value") {
    const values = issue.values.map(String);
    const hint = typeof input === "string" ? report.suggest(input, values) : "";
    if (typeof input === "string" && values.includes(input))
      return `must be ${input}, without quotes`;
    return `must be ${values.length > 1 ? "one of " : ""}${values.join(", ")}${hint}`;
  }
  if (issue.code === "too_small") {
    return `must be ${issue.inclusive ? "at least" : "more than"} ${issue.minimum}`;
  }
  if (issue.code !== "invalid_type") return "is not valid";
  const expected = `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}`;
  if (input === null) return `${expected}, but is empty`;
  const unquoted = issue.expected === "string" && input !== undefined && typeof input !== "object";
  return unquoted ? `${expected}; put it in quotes` : expected;
}

function blank(holder: unknown, [key, ...rest]: Path): void {
  if (key === undefined || !(isJsonObject(holder) || Array.isArray(holder))) return;
  if (!Object.hasOwn(holder, key)) return;
  if (rest.length > 0) blank(Reflect.get(holder, key), rest);
  else Reflect.set(holder, key, undefined);
}
