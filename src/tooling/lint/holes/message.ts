import { Timestamp } from "../../../core/cel/values.ts";
import type { Hole } from "./find.ts";

/** Ends with the repaired condition, quoted so that it can be pasted into YAML. */
export function describeHole(hole: Hole, tool: string, repaired: string): string {
  const { suspicion, example, circumstances } = hole;
  const given = circumstances.map(([name, value]) => `${name} is ${describeValue(value)}`);
  const when = given.length > 0 ? ` when ${given.join(" and ")}` : "";
  const call = `"${tool}" runs unasked with ${JSON.stringify(example)}${when}`;
  return `${suspicion.cause}, so ${call}; write '${repaired.replaceAll("'", "''")}'`;
}

function describeValue(value: unknown): string {
  if (value instanceof Timestamp) return new Date(value.epochMs).toISOString();
  return value === undefined ? "absent" : JSON.stringify(value);
}
