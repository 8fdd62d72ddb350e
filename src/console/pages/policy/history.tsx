import { type ReactNode, useState } from "react";
import useSWRImmutable from "swr/immutable";
import { useSession } from "../../session.ts";
import { ExactText } from "../../ui/exact-text.tsx";
import { ErrorNotice } from "../../ui/notice.tsx";
import { Time } from "../../ui/time.tsx";
import { usePages } from "../../use-pages.ts";
import { Diff } from "./diff.tsx";
import { type DocumentVersion, readText, useChange, type VersionSummary } from "./documents.ts";
import { Loaded } from "./loaded.tsx";
import { Problems, problemsOf } from "./problems.tsx";

interface HistoryProps {
  path: string;
  current: DocumentVersion;
  mayRestore: boolean;
}

export function History(props: HistoryProps): ReactNode {
  const { path, current } = props;
  const pages = usePages<"versions", VersionSummary>(
    `${path}/versions`,
    "versions",
    current.version,
  );
  const { items = [], more } = pages;
  const [restored, setRestored] = useState<{ from: number; as: number }>();
  if (current.version === 0) return null;

  return (
    <section className="stack" aria-labelledby="history">
      <h2 id="history">History</h2>
      {restored?.as === current.version && (
        <p className="notice good" role="status" tabIndex={-1} ref={focus}>
          Version {restored.from} is back, as version {restored.as}.
        </p>
      )}
      <ErrorNotice error={pages.error} retry={pages.retry} />
      <ol className="versions">
        {/* A page's last entry waits for the next page, which has the one to compare it with. */}
        {(more ? items.slice(0, -1) : items).map((entry, index) => (
          <Version
            key={entry.version}
            {...props}
            entry={entry}
            previous={items[index + 1]}
            onRestored={(as) => setRestored({ from: entry.version, as })}
          />
        ))}
      </ol>
      {more && (
        <button type="button" className="more" onClick={more}>
          Show older versions
        </button>
      )}
    </section>
  );
}

/** Moves the focus to the element that replaces the button that was just pressed. */
function focus(element: HTMLElement | null): void {
  element?.focus();
}

interface VersionProps extends HistoryProps {
  entry: VersionSummary;
  previous?: VersionSummary;
  onRestored(version: number): void;
}

function Version(props: VersionProps): ReactNode {
  const { version, authorId, at, removed } = props.entry;
  const [isOpen, setIsOpen] = useState(false);
  return (
    <li>
      <details onToggle={(event) => setIsOpen(event.currentTarget.open)}>
        <summary>
          <strong>Version {version}</strong>{" "}
          <span>
            {removed ? "removed by " : "by "}
            {authorId === null ? <em>the administrator</em> : <ExactText text={authorId} />}
          </span>{" "}
          <span className="when">
            {version === props.current.version && <span className="badge good">Current</span>}{" "}
            <span className="muted">
              <Time at={at} />
            </span>
          </span>
        </summary>
        {isOpen && <Changes {...props} />}
      </details>
    </li>
  );
}

function Changes(props: VersionProps): ReactNode {
  const { path, entry, previous, current, mayRestore } = props;
  const { api } = useSession();
  const texts = useSWRImmutable(["changes", path, entry.version], () =>
    Promise.all([readText(api, path, previous), readText(api, path, entry)]),
  );
  return (
    <div className="stack">
      <Loaded from={texts}>
        {([before, after]) => (
          <>
            <Diff label={`What version ${entry.version} changed`} before={before} after={after} />
            {mayRestore && after !== current.text && <Restore {...props} text={after} />}
          </>
        )}
      </Loaded>
    </div>
  );
}

function Restore(props: VersionProps & { text: string }): ReactNode {
  const { path, entry, current, text, onRestored } = props;
  // What the person was shown, which is all that they agree to replace.
  const [over, setOver] = useState<DocumentVersion>();
  const change = useChange();

  async function restore(shown: DocumentVersion): Promise<void> {
    const version = await change.send("POST", `${path}/versions/${entry.version}/restore`, shown);
    setOver(undefined);
    if (version !== undefined) onRestored(version);
  }

  function review(): void {
    change.dismiss();
    setOver(over ? undefined : current);
  }

  return (
    <>
      <div className="row">
        <button type="button" aria-expanded={over !== undefined} onClick={review}>
          {over ? "Cancel" : "Restore…"}
        </button>
      </div>
      {over && (
        <>
          <p>Restoring it makes these changes to version {over.version}, as a new version:</p>
          <Diff label="What restoring changes" before={over.text} after={text} />
          <div className="row">
            <button type="button" className="primary" onClick={() => restore(over)}>
              Restore version {entry.version}
            </button>
          </div>
        </>
      )}
      <ErrorNotice error={change.error} />
      <Problems problems={problemsOf(change.error)} />
    </>
  );
}
