import { CallDeniedError, type Run, relayed } from "countersign/guard";
import { expect, onTestFinished } from "vitest";
import type { Call } from "../../scenarios/subject.ts";
import { startFlakyLine } from "../../support/flaky-line.ts";
import type { Gateway } from "../../support/gateway.ts";
import { startPuppetBackend } from "../../support/puppet-backend.ts";
import { newChat, SHOP_TOOLS, shopBundle } from "../../support/shop.ts";
import type { StreamAdapter } from "./backends.ts";
import type { Address, Page, Shown } from "./pages.ts";

const TOOLS = SHOP_TOOLS.map(({ name }) => name);

export interface Route {
  openPage(address: Address): Page;
  dialect: StreamAdapter;
}

/** One person's page, the gateway, and a guarded backend whose model the test plays. */
export async function openStage(gateway: Gateway, { openPage, dialect }: Route, settings = {}) {
  const [puppet, line] = await Promise.all([startPuppetBackend(), startFlakyLine(gateway.url)]);
  const chat = await newChat(gateway);
  onTestFinished(async () => {
    await chat.post({ "X-Agent-Stop": "1" });
    puppet.stop();
    line.stop();
  });
  const backend = { url: puppet.url, protocol: dialect.protocol };
  const assistant = { backend, disconnectGrace: "1m", delegates: ["billing"], ...settings };
  await gateway.publish(shopBundle({ assistant, billing: {} }));
  const { agent, threadId, token } = chat;
  let page = openPage({ url: line.url, agent, threadId, token });
  const executed: Pick<Call, "tool" | "input">[] = [];

  function execute(run: Run, { id: toolCallId, tool, input }: Call) {
    return run.call({ tool, toolCallId, input }, (released) => {
      executed.push({ tool, input: released });
      return "done";
    });
  }

  /** Sends a message, and gives the backend's turn. */
  async function say(text = "go") {
    page.say(text);
    const { body, headers, send } = await puppet.nextTurn();
    const run = relayed({ agent, request: { headers }, url: gateway.url });
    await run.discover(TOOLS);
    send(...dialect.begin(body));

    async function answer(call: Call) {
      try {
        send(dialect.result(call.id, await execute(run, call)));
      } catch (error) {
        if (!(error instanceof CallDeniedError)) throw error;
        send(dialect.refusal(call.id, error.message));
      }
    }

    return {
      history: () => dialect.history(body),
      /** The model makes these calls at once. Resolves when each has its result. */
      async step(...calls: Call[]) {
        send(...dialect.step(calls));
        await Promise.all(calls.map(answer));
        send(dialect.endStep());
      },
      async delegate(call: Call) {
        await using child = await run.child("billing");
        await child.discover(TOOLS);
        await execute(child, call);
      },
      end: () => send(...dialect.end(body)),
    };
  }

  return {
    chat,
    line,
    executed,
    say,
    sees: (...expected: Shown[]) =>
      expect.poll(() => page.calls().map(({ shown }) => shown)).toEqual(expected),
    questionAt: (position: number) => page.calls()[position].authorizationId,
    answer: (position: number, allow: boolean) =>
      page.answer(page.calls()[position].authorizationId, allow),
    async reload(meanwhile = async () => {}) {
      const load = page.leave();
      await meanwhile();
      page = load();
    },
  };
}
