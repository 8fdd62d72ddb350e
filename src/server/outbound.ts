import { findCloudflareCode } from "../core/protocol/cloudflare.ts";

/** Workers send none of their own, and common firewall rules refuse a request that has none. */
const USER_AGENT = "countersign";

/**
 * The gateway's one way to another server. It follows no redirect, which could carry secrets to an
 * address that nobody configured, or lead away from https.
 */
export function sendRequest(
  url: string | URL,
  init: RequestInit = {},
  service?: Fetcher,
): Promise<Response> {
  const headers = new Headers(init.headers);
  if (!headers.has("User-Agent")) headers.set("User-Agent", USER_AGENT);
  const request: RequestInit = { ...init, headers, redirect: "manual" };
  return service ? service.fetch(url, request) : fetch(url, request);
}

const ERROR_PAGE_LENGTH = 16_384;

/** The code on one of Cloudflare's own error pages. It uses the response up, and never rejects. */
export async function cloudflareCodeOf(response: Response): Promise<number | undefined> {
  let page = "";
  try {
    if (response.status < 400) await response.body?.cancel();
    else
      for await (const text of textOf(response)) {
        page += text;
        if (page.length >= ERROR_PAGE_LENGTH) break;
      }
  } catch {
    // What has arrived may still have the code.
  }
  return findCloudflareCode(page);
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

export function isEventStream(headers: Headers): boolean {
  return /^text\/event-stream/i.test(headers.get("Content-Type") ?? "");
}
