/**
 * `<countersign-approvals>` shows a conversation's pending approval requests, and takes the answers.
 * Each property is an attribute too, `threadId` as `thread-id`.
 * @example
 * ```ts
 * import "countersign/elements";
 * import type { ApprovalsElement } from "countersign/elements";
 *
 * const approvals: ApprovalsElement = document.createElement("countersign-approvals");
 * Object.assign(approvals, { url: "https://gateway.example.com", threadId: "t1", token: "<JWT>" });
 * document.body.append(approvals);
 * ```
 */
export interface ApprovalsElement extends HTMLElement {
  /** The gateway's address. Default: the page's own origin. */
  url: string | undefined;
  /** The agent's name in the bundle. Default: the bundle's default agent. */
  agent: string | undefined;
  /** The conversation to follow. */
  threadId: string | undefined;
  /** The user's JWT, or a function that gives a current one. */
  token: string | (() => string | Promise<string>) | undefined;
}

declare global {
  interface HTMLElementTagNameMap {
    "countersign-approvals": ApprovalsElement;
  }
}
