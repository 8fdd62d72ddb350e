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
