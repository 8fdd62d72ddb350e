/** Workers send none of their own, and common firewall rules refuse a request that has none. */
const USER_AGENT = "countersign";

/**
 * The gateway's one way to another server. It follows no redirect, which could carry secrets to an
 * address that nobody configured, or lead away from https.
 */
export function sendRequest(url: string | URL, init: RequestInit = {}): Promise<Response> {
  const headers = new Headers(init.headers);
  if (!headers.has("User-Agent")) headers.set("User-Agent", USER_AGENT);
  return fetch(url, { ...init, headers, redirect: "manual" });
}

/** A body's text, as it arrives. `brokenOff` gives the error to throw if the connection fails. */
export async function* textOf({ body }: Response, brokenOff?: () => Error): AsyncGenerator<string> {
  if (!body) return;
  const reader = body.getReader();
  const decoder = new TextDecoder();
  try {
    for (;;) {
      const { done, value } = await reader.read().catch((error: unknown) => {
        throw brokenOff?.() ?? error;
      });
      if (done) return;
      yield decoder.decode(value, { stream: true });
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

const LONGEST_RETRY_AFTER_MS = 3_600_000;

/** The time that a response's `Retry-After` names, up to an hour ahead. */
export function retryAfterOf({ headers }: Response, now: number): number | undefined {
  const value = headers.get("Retry-After") ?? "";
  const at = /^\d+$/.test(value) ? now + Number(value) * 1000 : Date.parse(value);
  return at > now ? Math.min(at, now + LONGEST_RETRY_AFTER_MS) : undefined;
}
