import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { CallDeniedError, type Run, relayed } from "countersign/guard";
import { close, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import type { History, Plan } from "./history.ts";

/** Makes the calls side by side through the real guard, and notes each side effect. */
export async function makeCalls({ facts }: History, run: Run, plans: Plan[]): Promise<void> {
  await run.discover(["refund_order", "issue_credit"]);
  await Promise.all(plans.map(race));

  function race({ id, tool, amount, attempts }: Plan) {
    // Once a result is reported the same again is a new call, so the winner waits for its rival.
    const decided = Array.from({ length: attempts }, () => Promise.withResolvers<void>());
    return Promise.all(
      decided.map(async ({ resolve }) => {
        try {
          await run.call({ tool, toolCallId: id, input: { amount } }, async (input) => {
            facts.push({ is: "executed", call: id, amount: input.amount });
            resolve();
            await Promise.all(decided.map(({ promise }) => promise));
            return "done";
          });
        } catch (error) {
          if (!(error instanceof CallDeniedError)) throw error;
          facts.push({ is: "refused", call: id, code: error.code });
          resolve();
        }
      }),
    );
  }
}

/** For a failure that a crash explains. Any other is the test's to report. */
export function unlessUnavailable(error): undefined {
  if (["unavailable", "unauthorized"].includes(error.code)) return undefined;
  throw error;
}

/** The backend of relayed runs. A message is the ids of the calls to make. */
export async function startBackend(history: History, gatewayUrl: () => string) {
  const turns: Promise<void>[] = [];
  const server = createServer((request, response) => {
    async function turn() {
      const body = await json(request).catch(() => undefined);
      if (!body) return;
      response.writeHead(200, { "Content-Type": "text/event-stream" });
      response.write('data: {"type":"text","text":"On it."}\n\n');
      const run = relayed({ agent: "assistant", request, url: gatewayUrl() });
      const plans = body.message.split(" ").map((id) => history.plans.get(id));
      await makeCalls(history, run, plans).catch(unlessUnavailable);
      response.end('data: {"type":"done"}\n\n');
    }
    turns.push(turn());
  });
  return {
    url: loopbackUrl(await listen(server)),
    /** A turn goes on when the gateway that asked for it dies. */
    finished: () => Promise.all(turns),
    stop: () => close(server),
  };
}
