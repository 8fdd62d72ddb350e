import { randomUUID } from "node:crypto";
import { DEMO_ACCOUNTS } from "./accounts.ts";
import type { Stack } from "./stack.ts";

/** What to try first. Each command is one line, so that it can be copied whole. */
export async function instructions(stack: Stack): Promise<string> {
  const account = DEMO_ACCOUNTS[0].id;
  const authorization = `-H 'Authorization: Bearer ${await stack.token(account)}'`;
  // Conversations outlive a restart and the backend's orders do not, so begin a new one.
  const threadId = `curl-${randomUUID().slice(0, 8)}`;
  const message = JSON.stringify({ threadId, message: "Refund 240 on A-1" });
  const answer = "-H 'X-Agent-Auth: allow' -H 'X-Agent-Auth-Id: AUTHORIZATION_ID'";

  return `
Countersign is running. Open the chat page: ${stack.url}/
Managers approve large refunds and read the audit log in the console: ${stack.url}/console/

Or ask for a refund as ${account}. It is held, and the stream stays open for 30 s:

  curl -N ${stack.url}/chat ${authorization} -d '${message}'

Then allow it from a second terminal, with the stream's authorizationId for AUTHORIZATION_ID:

  curl -i ${stack.url}/chat ${authorization} -d '${JSON.stringify({ threadId })}' ${answer}

A later answer works too: the gateway then wakes the backend, and the refund shows among its orders.

The example backend's orders: ${stack.backendUrl}/orders
The generated ADMIN_TOKEN, with BACKEND_KEY, is in ${stack.settingsFile}
The public key for \`countersign audit verify\`: ${stack.auditPublicKey}
Ctrl-C stops everything.`;
}
