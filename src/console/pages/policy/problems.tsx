import type { ReactNode } from "react";
import type { Problem } from "../../../core/bundle/document/problem.ts";
import type { CountersignError } from "../../../core/protocol/errors.ts";
import { ExactText } from "../../ui/exact-text.tsx";

export function problemsOf(error: CountersignError | undefined): Problem[] {
  return error?.code === "invalid_policy" ? (error.details as Problem[]) : [];
}

interface ProblemsProps {
  id?: string;
  problems: Problem[];
  onPick?(problem: Problem): void;
}

export function Problems({ id, problems, onPick }: ProblemsProps): ReactNode {
  if (problems.length === 0) return null;
  return (
    <ul id={id} className="problems" aria-label="Problems">
      {problems.map((problem) => {
        const place = `Line ${problem.line}, column ${problem.column}`;
        return (
          <li key={`${place} ${problem.path} ${problem.message}`}>
            {onPick ? (
              <button type="button" className="link" onClick={() => onPick(problem)}>
                {place}
              </button>
            ) : (
              <strong>{place}</strong>
            )}{" "}
            {problem.severity === "warning" && "Warning: "}
            <ExactText text={problem.message} />
          </li>
        );
      })}
    </ul>
  );
}
