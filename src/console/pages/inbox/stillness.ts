/** Keeps the list where the reader left it. */
import { type RefObject, useEffect, useLayoutEffect, useRef } from "react";

/** Gives a test of whether the pointer and the focus are both elsewhere. A finger's place is never known. */
export function useIdleTest(list: RefObject<HTMLElement | null>): () => boolean {
  // Not `:hover`, which ends when the tab is hidden, though the pointer will be there on return.
  const isPointedAt = useRef(false);
  useEffect(() => {
    function track({ target }: PointerEvent): void {
      isPointedAt.current = list.current?.contains(target as Node) ?? false;
    }
    document.addEventListener("pointerover", track);
    return () => document.removeEventListener("pointerover", track);
  }, [list]);
  return () =>
    matchMedia("(hover: hover)").matches &&
    !isPointedAt.current &&
    !list.current?.contains(document.activeElement);
}

/** For a component in an `Activity`: scrolls back to where it was when it was hidden. */
export function useScrollMemory(): void {
  const top = useRef<number>(undefined);
  useLayoutEffect(() => {
    if (top.current !== undefined) scrollTo({ top: top.current, behavior: "instant" });
    function remember(): void {
      top.current = scrollY;
    }
    addEventListener("scroll", remember);
    return () => removeEventListener("scroll", remember);
  }, []);
}
