import { Fragment, type ReactElement, useId } from "react";
import { escapeHidden } from "../../core/protocol/hidden-characters.ts";
import { findInexact, isJsonObject, type Json, parseJson } from "../../core/protocol/json.ts";
import { ArgumentName } from "./request-details.tsx";

/** Arguments while they are edited: JSON text for each one, or for all if they have no names. */
export type Draft = readonly { name?: string; text: string }[];

export function draftOf(input: Json): Draft {
  const spell = (value: Json): string => escapeHidden(JSON.stringify(value, null, 2));
  const entries = isJsonObject(input) ? Object.entries(input) : [];
  if (entries.length === 0) return [{ text: spell(input) }];
  return entries.map(([name, value]) => ({ name, text: spell(value) }));
}

/** The edited input, or nothing if it is as it was. */
export function readEdit(draft: Draft, original: Json): Json | undefined {
  const input = readDraft(draft);
  return JSON.stringify(input) === JSON.stringify(original) ? undefined : input;
}

/** Throws, naming the argument, rather than send anything but what was typed. */
function readDraft(draft: Draft): Json {
  const entries = draft.map(({ name, text }) => {
    const what = name === undefined ? "the input" : escapeHidden(JSON.stringify(name));
    const value = parseJson(text, what);
    const inexact = findInexact(value, what);
    if (inexact) throw new Error(inexact);
    return [name, value] as const;
  });
  const [first] = entries;
  return first && first[0] === undefined ? first[1] : Object.fromEntries(entries);
}

interface DraftFieldsProps {
  draft: Draft;
  onChange(draft: Draft): void;
}

export function DraftFields({ draft, onChange }: DraftFieldsProps): ReactElement {
  const id = useId();
  return (
    <div className="arguments draft">
      {draft.map(({ name, text }, index) => (
        <Fragment key={name ?? ""}>
          <label htmlFor={`${id}-${index}`}>
            {name === undefined ? "input" : <ArgumentName name={name} />}
          </label>
          <textarea
            id={`${id}-${index}`}
            className="exact"
            rows={1}
            spellCheck={false}
            autoCapitalize="off"
            value={text}
            onChange={(event) => onChange(draft.with(index, { name, text: event.target.value }))}
          />
        </Fragment>
      ))}
    </div>
  );
}
