import { randomBytes } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import { close, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";

export type WebhookReceiver = Awaited<ReturnType<typeof startWebhookReceiver>>;

export const newWebhookSecret = () => `whsec_${randomBytes(24).toString("base64")}`;

/** Verifies and accepts every notice. `settings` goes in the bundle, and `vars` to the gateway. */
export async function startWebhookReceiver(onNotice) {
  const secret = newWebhookSecret();
  const server = createServer(async (request, response) => {
    // A gateway that is killed may leave a request half sent.
    const body = await text(request).catch(() => undefined);
    if (body !== undefined) onNotice(new Webhook(secret).verify(body, request.headers));
    response.writeHead(204).end();
  });
  return {
    settings: { url: loopbackUrl(await listen(server)), secret: { secret: "BACKEND_HOOK" } },
    vars: { BACKEND_HOOK: secret },
    stop: () => close(server),
  };
}
