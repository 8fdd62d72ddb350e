import { type ComponentProps, type ReactNode, useId } from "react";

interface JsonFieldProps extends ComponentProps<"textarea"> {
  label: string;
  example: string;
  hint?: string;
}

export function JsonField({ label, example, hint, ...rest }: JsonFieldProps): ReactNode {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <textarea
        id={id}
        className="json"
        placeholder={example}
        aria-describedby={hint && `${id}-hint`}
        autoCapitalize="none"
        spellCheck={false}
        {...rest}
      />
      {hint && (
        <p id={`${id}-hint`} className="muted hint">
          {hint}
        </p>
      )}
    </div>
  );
}
