/** Cloudflare's own error pages, which answer in the place of the server that was asked. */

/** A Worker fetched another Worker of the same zone, or of workers.dev. The status is 404. */
export const WORKER_TO_WORKER = 1042;

/** A program gets one line of text, and a browser gets HTML. */
const CODE = /^error code: (\d{3,4})\s*$|class="cf-error-code">(\d{3,4})<|\berrorCode: (1\d{3})\b/;

export function findCloudflareCode(page: string): number | undefined {
  const [, ...codes] = CODE.exec(page) ?? [];
  return Number(codes.find(Boolean)) || undefined;
}
