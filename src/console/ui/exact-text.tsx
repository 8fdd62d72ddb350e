import type { ReactElement } from "react";
import { splitHidden } from "../../core/protocol/hidden-characters.ts";

/** Untrusted text, with every invisible character marked. */
export function ExactText({ text }: { text: string }): ReactElement {
  return (
    <span className="exact">
      {splitHidden(text).map((span, index) =>
        span.isHidden ? (
          <mark key={index} className="hidden-character" title="Normally invisible">
            {span.text}
          </mark>
        ) : (
          span.text
        ),
      )}
    </span>
  );
}
