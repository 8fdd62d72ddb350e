import { type ComponentProps, type ReactNode, useId } from "react";
import { LIMITS } from "../../core/protocol/limits.ts";

/** A form's filled fields, trimmed. */
export type Fields = Record<string, string | undefined>;

interface FormProps {
  label: string;
  /** Call `reset` on success. After a failure the fields keep what was typed. */
  onSend(fields: Fields, reset: () => void): void;
  children: ReactNode;
}

export function Form({ label, onSend, children }: FormProps): ReactNode {
  return (
    <form
      className="fields"
      aria-label={label}
      onSubmit={(event) => {
        event.preventDefault();
        const form = event.currentTarget;
        const typed = [...new FormData(form)].map(([name, it]) => [
          name,
          `${it}`.trim() || undefined,
        ]);
        onSend(Object.fromEntries(typed), () => form.reset());
      }}
    >
      {children}
    </form>
  );
}

export function TextField({
  label,
  ...input
}: { label: string } & ComponentProps<"input">): ReactNode {
  return (
    <label className="field">
      {label}
      <input
        maxLength={LIMITS.idLength}
        autoCapitalize="none"
        autoComplete="off"
        spellCheck={false}
        {...input}
      />
    </label>
  );
}

export function SelectField(props: { label: string; name: string; options: string[] }): ReactNode {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{props.label}</label>
      <select id={id} name={props.name} required>
        {props.options.map((option) => (
          <option key={option} value={option}>
            {option}
          </option>
        ))}
      </select>
    </div>
  );
}
