import { diff3Merge } from "node-diff3";
import type { ReactNode } from "react";
import { Diff, ended } from "./diff.tsx";
import type { DocumentVersion } from "./documents.ts";

interface EditConflictProps {
  base: DocumentVersion;
  current: DocumentVersion;
  onMerge(): void;
}

/** Somebody else's change arrived during an edit. Nothing is sent until it has been seen. */
export function EditConflict({ base, current, onMerge }: EditConflictProps): ReactNode {
  return (
    <div className="edit-conflict stack">
      <p role="alert">
        <strong>Version {current.version} was made while you were editing.</strong> Your changes are
        still here, and are not stored yet. This is what changed meanwhile:
      </p>
      <Diff label="What changed meanwhile" before={base.text} after={current.text} />
      <div className="row">
        <button type="button" className="primary" onClick={onMerge}>
          Merge it with my changes
        </button>
      </div>
    </div>
  );
}

/** Both people's changes to `base`. Where they clash both stay, between markers as git writes them. */
export function mergeTexts(base: string, mine: string, theirs: string): string {
  return diff3Merge(linesOf(mine), linesOf(base), linesOf(theirs))
    .flatMap(({ ok = [], conflict }) =>
      conflict
        ? ["<<<<<<< yours\n", ...conflict.a, "=======\n", ...conflict.b, ">>>>>>> theirs\n"]
        : ok,
    )
    .join("");
}

export function hasClash(text: string): boolean {
  return /^(<<<<<<< yours|=======|>>>>>>> theirs)$/m.test(text);
}

function linesOf(text: string): string[] {
  return ended(text).match(/[^\n]*\n/g) ?? [];
}
