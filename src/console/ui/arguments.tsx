import { Fragment, memo, type ReactElement } from "react";
import { isJsonObject, type Json } from "../../core/protocol/json.ts";
import { ExactText } from "./exact-text.tsx";

/** A call's arguments, whole. Values are spelled as JSON, so `"240"` cannot pass for `240`. */
export const Arguments = memo(function Arguments({ value }: { value: Json }): ReactElement {
  const entries = isJsonObject(value) ? Object.entries(value) : [];
  if (entries.length === 0) {
    return (
      <pre>
        <ExactText text={JSON.stringify(value, null, 2)} />
      </pre>
    );
  }
  return (
    <dl className="arguments">
      {entries.map(([name, item]) => (
        <Fragment key={name}>
          <dt>
            <ArgumentName name={name} />
          </dt>
          <dd>
            <ExactText text={JSON.stringify(item, null, 2)} />
          </dd>
        </Fragment>
      ))}
    </dl>
  );
});

/** Quoted unless it is a plain word, so that `"amount "` cannot pass for `amount`. */
export function ArgumentName({ name }: { name: string }): ReactElement {
  return <ExactText text={/^[\w-]+$/.test(name) ? name : JSON.stringify(name)} />;
}
