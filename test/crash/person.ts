import { setTimeout as pause } from "node:timers/promises";
import type { Gateway } from "../support/gateway.ts";
import { type ChatSocket, openSocket } from "../support/socket.ts";
import type { History, Plan } from "./history.ts";

const RETRY = { everyMs: 50, forMs: 90_000 };

/** Repeats `attempt` until it gives something, as a person does while a site is down. */
export async function persist<T>(attempt: () => Promise<T | undefined>): Promise<T> {
  const giveUpAt = Date.now() + RETRY.forMs;
  let cause: unknown;
  while (Date.now() < giveUpAt) {
    try {
      const result = await attempt();
      if (result !== undefined) return result;
    } catch (error) {
      cause = error;
    }
    await pause(RETRY.everyMs);
  }
  throw new Error(`still failing after ${RETRY.forMs} ms`, { cause });
}

/** A requester's tab. It reconnects where it left off, and has each request answered as planned. */
export async function openTab(
  gateway: Gateway,
  { plans, facts }: History,
  who: { tenant: string; sub: string },
  threadId: string,
) {
  const token = await gateway.token({ ...who, roles: ["support"] });
  const answers: Promise<void>[] = [];
  const endedRuns = new Set<string>();
  let after = 0;
  let isClosed = false;
  const connect = () => persist(() => openSocket(gateway, { token, threadId, after }));
  let socket: ChatSocket = await connect();

  async function listen(): Promise<void> {
    while (!isClosed) {
      const frame = await socket
        .next((it) => "runId" in it && "seq" in it, 600_000)
        .catch(() => {});
      if (frame) hear(frame);
      else if (!isClosed) socket = await connect();
    }
  }

  function hear(frame): void {
    after = frame.seq;
    facts.push({ is: "heard", thread: threadId, frame });
    if (frame.type === "done" || frame.type === "error") endedRuns.add(frame.runId);
    if (frame.type !== "tool_authorization") return;
    for (const planned of plans.get(frame.toolCallId).answers) answers.push(answer(frame, planned));
  }

  /** Resolves to the frame's `accepted` or its refusal. */
  function deliver(frame: { id: string }) {
    return persist(async () => {
      socket.send(frame);
      const reply = await socket.next((it) => it.id === frame.id);
      return reply.code === "unavailable" ? undefined : reply;
    });
  }

  function post(path: string, init: object) {
    return persist(async () => {
      const reply = await gateway.request("POST", path, init);
      return reply.status >= 500 ? undefined : (reply.body.error?.code ?? "accepted");
    });
  }

  async function answer({ authorizationId, toolCallId: call }, planned: Plan["answers"][number]) {
    const { by, allow, amount, afterMs, overHttp } = planned;
    await pause(afterMs);
    const body = { allow, input: amount && { amount } };
    const theirs = await gateway.token({
      ...who,
      sub: by,
      roles: [by === who.sub ? "support" : "manager"],
    });
    facts.push({ is: "answering", call, by, allow, amount });
    const reply = overHttp
      ? await post(`/v1/approvals/${authorizationId}`, { token: theirs, body })
      : await deliver({ type: "answer", id: authorizationId, authorizationId, ...body }).then(
          ({ code, type }) => code ?? type,
        );
    facts.push({ is: "answered", call, by, allow, reply });
  }

  const listening = listen();
  const ended = (runId: string) => persist(async () => endedRuns.has(runId) || undefined);
  return {
    token,
    ended,
    /** Sends a message, and waits for the end of its run. */
    async say(text: string): Promise<void> {
      await ended((await deliver({ type: "message", id: text, text })).runId);
    },
    /** Ends the runs whose own end was lost in a crash. */
    stop: () => post("/chat", { token, body: { threadId }, headers: { "X-Agent-Stop": "1" } }),
    async close(): Promise<void> {
      await Promise.all(answers);
      isClosed = true;
      await socket.close();
      await listening;
    },
  };
}
