import { type ReactNode, useEffect } from "react";
import { Brand } from "../shell/brand.tsx";

/** The layout of the screens that are shown until somebody is signed in. */
export function SignInLayout({
  title,
  children,
}: {
  title: string;
  children: ReactNode;
}): ReactNode {
  useEffect(() => {
    document.title = `${title} · Countersign`;
  }, [title]);

  return (
    <main className="sign-in">
      <Brand />
      <div className="card stack">
        <h1>{title}</h1>
        {children}
      </div>
    </main>
  );
}
