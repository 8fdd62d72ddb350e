import { Fragment, type ReactNode, useEffect, useRef } from "react";
import type { Explanation } from "../../../tooling/explain/explanation.ts";
import { type ExplanationEntry, inWords, type Tone } from "../../../tooling/explain/words.ts";
import { ExactText } from "../../ui/exact-text.tsx";

const CLASSES: Record<Tone, string> = { allows: "good", asks: "held", denies: "bad", neutral: "" };

interface ExplanationProps {
  explanation: Explanation & { policyVersion: number };
  isOutdated: boolean;
}

export function ExplanationView({ explanation, isOutdated }: ExplanationProps): ReactNode {
  const { title: request, outcome, sections } = inWords(explanation);
  const decision = useRef<HTMLDivElement>(null);
  // On a narrow screen it appears below the form, out of sight.
  useEffect(() => {
    if (explanation) decision.current?.scrollIntoView({ block: "nearest" });
  }, [explanation]);

  return (
    <section className="card stack" aria-label="Explanation">
      <div ref={decision} role="status" className={`notice decision ${CLASSES[outcome.tone]}`}>
        <h2>{outcome.name}</h2>
        <ExactText text={outcome.says} />
      </div>
      <p className="muted">
        <ExactText text={request} /> Decided under version {explanation.policyVersion}.{" "}
        {isOutdated && <strong>The form has changed since.</strong>}
      </p>
      {sections.map(({ title, entries, notes }) => (
        <div key={title}>
          <h3>{title}</h3>
          {entries.map((entry, index) => (
            <RuleEntry key={index} {...entry} />
          ))}
          {notes.map((note) => (
            <p key={note} className="muted">
              {note}
            </p>
          ))}
        </div>
      ))}
    </section>
  );
}

function RuleEntry({ name, says, tone, when, saw = [] }: ExplanationEntry): ReactNode {
  return (
    <div className={`rule-entry ${CLASSES[tone]}`}>
      <p>
        <strong>
          <ExactText text={name} />
        </strong>{" "}
        <span className="says">
          <ExactText text={says} />
        </span>
      </p>
      {when && (
        <dl className="arguments">
          {[["when", when], ...saw.map((it) => ["saw", `${it.name} = ${it.value}`])].map(
            ([term, text = ""]) => (
              <Fragment key={term + text}>
                <dt>{term}</dt>
                <dd>
                  <ExactText text={text} />
                </dd>
              </Fragment>
            ),
          )}
        </dl>
      )}
    </div>
  );
}
