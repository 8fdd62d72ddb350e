import { expect, onTestFinished } from "vitest";
import type { Gateway } from "../support/gateway.ts";
import { newChat, SHOP_TOOLS, shopBundle } from "../support/shop.ts";
import type { Call, Subject, Told, Turn } from "./subject.ts";

const tools = SHOP_TOOLS.map((tool) =>
  tool.name === "refund_order" ? { ...tool, editable: true } : tool,
);
const onRefunds = { action: "execute", resourceType: "tool", ids: ["refund_order"] };

export const BUNDLE = shopBundle(
  {
    assistant: { tools, delegates: ["billing"] },
    billing: { tools },
    hasty: { tools, authorizeTimeout: "1s" },
    patient: { tools, deferAfter: "0s", authorizeTimeout: "24h" },
    strict: { tools, ifClosed: "deny" },
  },
  {
    restrictions: [
      { id: "ceiling", ...onRefunds, when: "input.amount > 5000.0", deny: "Too much." },
      {
        id: "hide-card",
        ...onRefunds,
        ids: ["lookup_order", "refund_order"],
        when: 'input.orderId == "private"',
        obligations: [{ kind: "redact", fields: ["card"] }],
      },
    ],
  },
);

export function lookup(orderId = "A-1", id = "call_lookup"): Call {
  return { id, tool: "lookup_order", input: { orderId } };
}

/** A refund of more than 10 waits for the person. */
export function refund(amount: number, id = "call_0", orderId = "A-1"): Call {
  return { id, tool: "refund_order", input: { orderId, amount } };
}

export type Stage = Awaited<ReturnType<typeof openStage>>;

/** One person's conversation, in which a subject can take turns. */
export async function openStage(gateway: Gateway, subject: Subject, agent: string) {
  const chat = await newChat(gateway, agent);
  const socket = await chat.socket();
  const abort = new AbortController();
  const executed: { tool: string; input: unknown }[] = [];
  /** What each execution was given as its idempotency key. */
  const callIds: string[] = [];
  onTestFinished(async () => {
    abort.abort();
    await socket.close();
  });

  const turnOf = (steps: Call[][]) => ({
    ...{ url: gateway.url, agent, steps, signal: abort.signal },
    onExecute: (tool, input, callId) => {
      executed.push({ tool, input });
      callIds.push(callId);
    },
  });

  return {
    gateway,
    chat,
    socket,
    executed,
    callIds,
    /** Has the subject carry on after an approval, knowing nothing of the turn before. */
    resume: (resumeId: string, call: Call) =>
      subject.resume({ ...turnOf([]), resumeId, key: gateway.backendKey, call }),
    abort: () => abort.abort(),
    question: () => socket.next("tool_authorization"),
    questions: () => socket.frames.filter((frame) => frame.type === "tool_authorization"),
    answer({ authorizationId }: { authorizationId: string }, allow: boolean, rest: object = {}) {
      socket.send({ type: "answer", authorizationId, allow, ...rest });
    },
    /** Starts a turn in a run of its own. */
    async start(steps: Call[][], rest: Partial<Turn> = {}) {
      const opened = await gateway.request("POST", "/v1/runs", {
        token: chat.token,
        headers: { "Countersign-Backend-Key": gateway.backendKey },
        body: { agent, threadId: chat.threadId },
      });
      const { runToken } = opened.body;
      const report = subject.run({ ...turnOf(steps), runToken, ...rest });
      // A test awaits it later, or else has aborted it.
      report.catch(() => {});
      return { report, end: () => gateway.request("DELETE", "/v1/run", { token: runToken }) };
    },
  };
}

export function ran(...calls: Call[]) {
  return calls.map(({ tool, input }) => ({ tool, input }));
}

export function denial(reason: string | RegExp) {
  return { authorized: false, reason: expect.stringMatching(reason) };
}

/** The results' JSON. Where there is an error flag, it must be set on denials and on nothing else. */
export function read(told: Told[]) {
  return told.map(({ text, isError }) => {
    const result = JSON.parse(text);
    if (isError !== undefined) expect(isError).toBe(result.authorized === false);
    return result;
  });
}
