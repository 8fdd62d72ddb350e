import type { ReactNode } from "react";
import type { TemporaryRole } from "../../../core/protocol/membership.ts";
import { ExactText } from "../../ui/exact-text.tsx";
import { type Fields, Form, SelectField, TextField } from "../../ui/form.tsx";
import { Time } from "../../ui/time.tsx";

interface TemporaryRolesProps {
  value: TemporaryRole[];
  /** The roles that the reader may give and take. */
  grantable: string[];
  onChange(value: TemporaryRole[]): void;
}

export function TemporaryRoles({ value, grantable, onChange }: TemporaryRolesProps): ReactNode {
  if (value.length + grantable.length === 0) return null;

  function add({ role = "", until = "" }: Fields, reset: () => void): void {
    const others = value.filter((it) => it.role !== role);
    onChange([...others, { role, until: new Date(until).toISOString() }]);
    reset();
  }

  return (
    <section className="stack" aria-label="Temporary roles">
      <h3>Temporary roles</h3>
      {value.map((entry) => (
        <div key={entry.role + entry.until} className="row">
          <p>
            <strong>
              <ExactText text={entry.role} />
            </strong>
            {hasEnded(entry) ? ", ended " : ", until "}
            <Time at={entry.until} />
          </p>
          {grantable.includes(entry.role) && (
            <button
              type="button"
              className="small"
              onClick={() => onChange(value.filter((it) => it !== entry))}
            >
              Take away
            </button>
          )}
        </div>
      ))}
      {grantable.length > 0 && (
        <Form label="New temporary role" onSend={add}>
          <SelectField label="Stands in as" name="role" options={grantable} />
          <TextField label="Until" name="until" type="datetime-local" required />
          <button type="submit">Add to the list</button>
        </Form>
      )}
    </section>
  );
}

export function hasEnded({ until }: TemporaryRole): boolean {
  return Date.parse(until) <= Date.now();
}

/** The other person's list, with what this one added to `before` and took from it. */
export function mergeTemporaryRoles(
  before: TemporaryRole[],
  mine: TemporaryRole[],
  theirs: TemporaryRole[],
): TemporaryRole[] {
  const isIn = (list: TemporaryRole[], { role, until }: TemporaryRole): boolean =>
    list.some((it) => it.role === role && it.until === until);
  return [
    ...theirs.filter((it) => isIn(mine, it) || !isIn(before, it)),
    ...mine.filter((it) => !isIn(before, it) && !isIn(theirs, it)),
  ];
}
