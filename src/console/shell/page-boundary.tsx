import { Component, type ReactNode } from "react";
import { ErrorNotice } from "../ui/notice.tsx";

/** If a page fails to render, the navigation and the sign-out button stay. */
export class PageBoundary extends Component<{ children: ReactNode }, { failed: boolean }> {
  override state = { failed: false };

  static getDerivedStateFromError(): { failed: boolean } {
    return { failed: true };
  }

  override render(): ReactNode {
    if (!this.state.failed) return this.props.children;
    const error = new Error("this page could not be shown");
    return <ErrorNotice error={error} retry={() => location.reload()} />;
  }
}
