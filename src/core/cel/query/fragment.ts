import type { AttributeType, Scalar } from "../../protocol/scope.ts";
import type { ListTest, TextTest } from "./leaf.ts";

/** SQL whose columns and values are still apart from its text, for any query builder to write. */
export type Fragment = Piece[];
export type Piece = string | { column: string } | { value: Scalar | Scalar[] };

/** Only text written in this folder is interpolated as a string. */
export function sql(text: TemplateStringsArray, ...parts: (Fragment | string)[]): Fragment {
  return text.flatMap((piece, at) => [piece, parts[at] ?? []].flat());
}

export function joined(parts: Fragment[], operator: "AND" | "OR"): Fragment {
  if (parts.length === 0) return [operator === "AND" ? "(1 = 1)" : "(1 = 0)"];
  const list = parts.flatMap((part, at) => (at === 0 ? part : sql` ${operator} ${part}`));
  return sql`(${list})`;
}

/** Where the databases differ. `column` is as stored; `operand` is what `operand()` made of it. */
export interface SqlSyntax {
  quote(identifier: string): string;
  placeholder(position: number): string;
  bind(value: Scalar): Fragment;
  /** True if the column holds a value of the type, and never NULL. */
  readable(column: Fragment, type: AttributeType): Fragment;
  /** The column as the policy sees it. Text compares by code point, whatever its collation. */
  operand(column: Fragment, type: AttributeType): Fragment;
  /** A test that is true of every exact match and can use the column's index, if one is needed. */
  indexHint?(column: Fragment, comparison: Fragment): Fragment;
  /** What follows an operand to ask whether it is one of the values. */
  among(values: Scalar[], type: AttributeType): Fragment;
  text(operand: Fragment, op: TextTest["op"], value: string): Fragment;
  /** Whether the list has an element inside, or outside, the values. */
  hasElement(operand: Fragment, values: ListTest["values"], inside: boolean): Fragment;
}
