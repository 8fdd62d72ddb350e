/// <reference types="vite/client" />
import { decodeJwt } from "jose";
import { createRoot, type Root } from "react-dom/client";
import { Approvals } from "./approvals.tsx";
import styles from "./elements.css?inline";
import type { ApprovalsElement } from "./types.ts";

export type { ApprovalsElement } from "./types.ts";

const TAG = "countersign-approvals";
const PROPERTIES = { url: "url", agent: "agent", "thread-id": "threadId", token: "token" } as const;

type Settings = Partial<Pick<ApprovalsElement, "url" | "agent" | "threadId" | "token">>;

/** A renewed token keeps the connection, since closing it can deny a call. Another user's does not. */
function userOf(token: Settings["token"]): unknown {
  if (typeof token !== "string") return undefined;
  try {
    const { iss, sub } = decodeJwt(token);
    return [iss, sub];
  } catch {
    return token;
  }
}

function define(): void {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(styles);

  class CountersignApprovals extends HTMLElement {
    static readonly observedAttributes = Object.keys(PROPERTIES);
    readonly #shadow = this.attachShadow({ mode: "open" });
    readonly #settings: Settings = {};
    #root: Root | undefined;

    constructor() {
      super();
      this.#shadow.adoptedStyleSheets = [sheet];
      for (const name of Object.values(PROPERTIES)) {
        // A page may have set it before this script loaded.
        this.#set(name, Reflect.get(this, name));
        Object.defineProperty(this, name, {
          get: () => this.#settings[name],
          set: (value: unknown) => this.#set(name, value),
        });
      }
    }

    attributeChangedCallback(
      name: keyof typeof PROPERTIES,
      _: unknown,
      value: string | null,
    ): void {
      this.#set(PROPERTIES[name], value);
    }

    connectedCallback(): void {
      this.#root ??= createRoot(this.#shadow);
      this.#render();
    }

    disconnectedCallback(): void {
      // A framework moves an element by removing it and adding it again.
      queueMicrotask(() => {
        if (this.isConnected) return;
        this.#root?.unmount();
        this.#root = undefined;
      });
    }

    #set(name: keyof Settings, value: unknown): void {
      Reflect.set(this.#settings, name, value || undefined);
      this.#render();
    }

    #render(): void {
      const { url = location.origin, agent, threadId, token } = this.#settings;
      const key = JSON.stringify([url, agent, threadId, userOf(token)]);
      this.#root?.render(
        threadId && token ? <Approvals key={key} {...{ url, agent, threadId, token }} /> : null,
      );
    }
  }
  customElements.define(TAG, CountersignApprovals);
}

// A server that renders the page imports this too.
if (typeof customElements !== "undefined" && !customElements.get(TAG)) define();
