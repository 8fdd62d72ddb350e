import { Fragment, type ReactNode, useId, useRef } from "react";
import type { Position, Problem } from "../../../core/bundle/document/problem.ts";
import { useNames } from "./documents.ts";
import { Loaded } from "./loaded.tsx";
import { Problems } from "./problems.tsx";

/** Problems, and the text in which they were found. */
export interface CheckedText {
  text: string;
  problems: Problem[];
}

interface EditorProps {
  label: string;
  placeholder: string;
  text: string;
  checked: CheckedText;
  readOnly: boolean;
  onEdit(text: string): void;
}

/** A plain text box, over an unseen copy of its text that carries the line numbers and marks. */
export function Editor(props: EditorProps): ReactNode {
  const { label, placeholder, text, checked, readOnly, onEdit } = props;
  const box = useRef<HTMLTextAreaElement>(null);
  const copy = useRef<HTMLDivElement>(null);
  const problemsId = useId();
  const lines = text.split("\n");
  const checkedLines = checked.text.split("\n");
  // A line that was edited or has moved is no longer the one that the problem is about.
  const marks = Map.groupBy(
    checked.problems.filter(({ line }) => lines[line - 1] === checkedLines[line - 1]),
    ({ line }) => line,
  );

  function goTo({ line, column }: Position): void {
    const offset = lines.slice(0, line - 1).reduce((sum, it) => sum + it.length + 1, column - 1);
    box.current?.focus({ preventScroll: true });
    box.current?.setSelectionRange(offset, offset);
    copy.current?.children[line - 1]?.scrollIntoView({ block: "nearest" });
  }

  return (
    <>
      <div className="listing editor">
        <div ref={copy} aria-hidden>
          {(text ? lines : placeholder.split("\n")).map((line, index) => (
            <Line key={index} number={index + 1} text={line} marks={marks.get(index + 1)} />
          ))}
        </div>
        <textarea
          ref={box}
          aria-label={label}
          aria-invalid={marks.size > 0}
          aria-describedby={checked.problems.length > 0 ? problemsId : undefined}
          placeholder={placeholder}
          value={text}
          readOnly={readOnly}
          onChange={(event) => onEdit(event.target.value)}
          autoCapitalize="none"
          autoCorrect="off"
          spellCheck={false}
        />
      </div>
      <Problems id={problemsId} problems={checked.problems} onPick={goTo} />
    </>
  );
}

function Line(props: { number: number; text: string; marks?: Position[] }): ReactNode {
  const { number, text, marks = [] } = props;
  const starts = [...new Set(marks.map(({ column }) => column - 1))].sort((a, b) => a - b);
  return (
    <span className={marks.length > 0 ? "line invalid" : "line"} data-number={number}>
      {text.slice(0, starts[0])}
      {starts.map((start, index) => {
        const [, word, rest] =
          text.slice(start, starts[index + 1]).match(/^(.?[^\s,:\]}]*)(.*)$/su) ?? [];
        return (
          <span key={start}>
            <u>{word}</u>
            {rest}
          </span>
        );
      })}
    </span>
  );
}

/** A tenant's author cannot read the bundle, and has to know what it calls things. */
export function Vocabulary(): ReactNode {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
    <section className="vocabulary card" aria-labelledby="vocabulary" tabIndex={0}>
      <h3 id="vocabulary">Names in the bundle</h3>
      <Loaded from={useNames()}>
        {({ agents, roles, resourceTypes }) => {
          const groups = [
            ...agents.map(({ name, tools }) => ({ title: `Tools of ${name}`, items: tools })),
            { title: "Roles", items: roles },
            {
              title: "Resource types",
              items: resourceTypes.filter(({ name }) => name !== "policy" && name !== "member"),
            },
          ];
          return (
            <dl>
              {groups.map(({ title, items }) => (
                <Fragment key={title}>
                  <dt className="muted">{title}</dt>
                  <dd>
                    <code>{items.map(({ name }) => name).join(", ") || "none"}</code>
                  </dd>
                </Fragment>
              ))}
            </dl>
          );
        }}
      </Loaded>
    </section>
  );
}
