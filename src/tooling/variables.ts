/** Fills `${NAME}` in a bundle's values, so that one file serves several deployments. */

import { type Scalar, visit } from "yaml";
import { normalized, parseYaml, withoutJsonComments } from "../core/bundle/document/syntax.ts";

const VARIABLE = /\$(\$?)\{([A-Za-z_]\w*)\}/g;
const NUMBER_OR_BOOLEAN = /^(?:true|false|-?(?:0|[1-9]\d*)(?:\.\d+)?)$/;

export interface Filled {
  /** Every line keeps its number. */
  text: string;
  /** Each name that has no value, with the line of its first use. */
  missing: Map<string, number>;
}

/** A value is written back quoted, so it cannot add a key. Text that does not parse stays as it is. */
export function fillVariables(saved: string, values: ReadonlyMap<string, string>): Filled {
  const text = normalized(saved);
  const missing = new Map<string, number>();
  const { root, faults } = parseYaml(withoutJsonComments(text));
  if (faults.length > 0) return { text: saved, missing };

  let [filled, copiedTo, line] = ["", 0, 1];
  visit(root, {
    Scalar(key, scalar) {
      if (key === "key" || typeof scalar.value !== "string" || !scalar.value.includes("${")) return;
      const [start, end] = (scalar as Scalar.Parsed).range;
      const [before, source] = [text.slice(copiedTo, start), text.slice(start, end)];
      line += before.split("\n").length - 1;
      const value = scalar.value.replace(VARIABLE, (found, escaped: string, name: string) => {
        if (escaped) return found.slice(1);
        if (!values.has(name) && !missing.has(name)) missing.set(name, line);
        return values.get(name) ?? found;
      });
      const isBare = scalar.type === "PLAIN" && NUMBER_OR_BOOLEAN.test(value);
      const laterLines = source.replace(/^[^\n]*/, "").replace(/[^\n]/g, " ");
      filled += before + (isBare ? value : JSON.stringify(value)) + laterLines;
      line += source.split("\n").length - 1;
      copiedTo = end;
    },
  });
  return { text: filled + text.slice(copiedTo), missing };
}
