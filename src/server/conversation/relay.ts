import { createParser } from "eventsource-parser";
import type { ReplyReader } from "../../core/adapters/adapter.ts";
import { withinHistoryLimit } from "../../core/adapters/history-limit.ts";
import { ADAPTERS } from "../../core/adapters/index.ts";
import { holdsUntrusted } from "../../core/adapters/untrusted-history.ts";
import type { Agent, Backend } from "../../core/policy/agent.ts";
import { CountersignError, toErrorBody } from "../../core/protocol/errors.ts";
import { measure } from "../../core/protocol/json.ts";
import { formatBytes, LIMITS } from "../../core/protocol/limits.ts";
import { hasHistory } from "../../core/protocol/transcript.ts";
import { addToHistory } from "../../core/runs/record.ts";
import { prepareResumed, type Resumption } from "../../core/runs/resume.ts";
import type { Caller, RelayedTurn, Run } from "../../core/runs/run.ts";
import { endRun } from "../../core/runs/runs.ts";
import { type BackendEvent, takeBackendEvent } from "../../core/runs/streamed.ts";
import { currentBundle, loadPolicyContext } from "../db/policy-cache.ts";
import { heapBytesOf, MEMORY } from "../durable/memory-budget.ts";
import { log, logFailure } from "../log.ts";
import { admit, requireBackend } from "./admit.ts";
import { callBackend } from "./backend.ts";
import type { Host } from "./host.ts";

const HISTORY_HEADER = "Countersign-History";

/** All that is kept of a turn while the backend works on it. */
interface BackendRequest {
  run: Run;
  agent: Agent;
  backend: Backend;
  caller: Caller;
  body: ReadableStream<Uint8Array>;
  reader: ReplyReader;
  /** Released as soon as `body` has been sent. */
  memory: Disposable;
}

/**
 * Calls the backend and relays its stream. However that goes, the run ends. It is not `async`, since
 * a waiting function keeps its arguments, and `turn` may hold megabytes.
 */
export function relay(host: Host, run: Run, turn: RelayedTurn, signal: AbortSignal): Promise<void> {
  return exchange(host, run, prepare(host, run, turn, signal), signal);
}

async function prepare(
  host: Host,
  run: Run,
  turn: RelayedTurn,
  signal: AbortSignal,
): Promise<BackendRequest> {
  const size = measure([turn.text, turn.stock]);
  const parsed = MEMORY.parsed.reserveNow(heapBytesOf(size));
  let memory: Disposable | undefined;
  try {
    const resumption = run.resumes ? await reviewResumed(host, run) : { run, calls: [] };
    signal.throwIfAborted();
    // A queued message may have waited for long, so it is admitted again.
    const { agent } = await admit(host.env, run.identity, run.agent);
    const { agents } = await currentBundle(host.env);
    const sentBytes = host.store.log.historyBytes() + size.length + 4 * size.values;
    memory = await MEMORY.histories.reserve(sentBytes);
    signal.throwIfAborted();
    const { json, ...request } = buildRequest(host, resumption, turn, agent, agents);
    return { ...request, memory, body: toStream(json, memory) };
  } catch (error) {
    memory?.[Symbol.dispose]();
    throw error;
  } finally {
    parsed[Symbol.dispose]();
  }
}

async function reviewResumed(host: Host, { id, identity }: Run): Promise<Resumption> {
  const policyContext = await loadPolicyContext(host.env, identity, { fresh: true });
  return host.transact((tx) => prepareResumed(tx, id, policyContext));
}

/** It never waits, so an isolate holds one parsed history at a time. */
function buildRequest(
  host: Host,
  { run, calls }: Resumption,
  { caller, text, stock }: RelayedTurn,
  agent: Agent,
  agents: ReadonlyMap<string, Agent>,
): Omit<BackendRequest, "body" | "memory"> & { json: Uint8Array } {
  let backend = requireBackend(agent);
  const adapter = ADAPTERS[backend.protocol];
  const { messages, isTruncated } = host.store.log.history(host.store);
  const threadId = backend.threadIds === "client" ? caller.threadId : caller.conversationId;
  const resume = run.resumes && { runId: run.id, calls };
  const prompt = { threadId, message: text, clientBody: stock, messages, resume };
  const body = adapter.requestBody(prompt);
  if (!host.store.history().untrusted && holdsUntrusted(body, messages, agent, agents)) {
    // No tool is named: a client's word may make a gate stricter, and never open one.
    host.transact((tx) => addToHistory(tx, true));
  }
  const limited = withinHistoryLimit(body, backend.historyLimit);
  if (isTruncated || limited !== body) {
    log("history_truncated", { runId: run.id, agent: run.agent });
    backend = { ...backend, headers: { ...backend.headers, [HISTORY_HEADER]: "truncated" } };
  }
  const reader = adapter.replyReader(hasHistory(stock), prompt);
  return {
    run,
    agent,
    backend,
    caller,
    reader,
    json: new TextEncoder().encode(JSON.stringify(limited)),
  };
}

/** `fetch` keeps any other kind of body until the response comes. */
function toStream(bytes: Uint8Array, memory: Disposable): ReadableStream<Uint8Array> {
  const { readable, writable } = new FixedLengthStream(bytes.length);
  const writer = writable.getWriter();
  void Promise.allSettled([writer.write(bytes), writer.close()]).then(releaseOf(memory));
  return readable;
}

function releaseOf(memory: Disposable): () => void {
  return () => memory[Symbol.dispose]();
}

async function exchange(
  host: Host,
  run: Run,
  request: Promise<BackendRequest>,
  signal: AbortSignal,
): Promise<void> {
  try {
    const { agent, backend, reader, memory, ...call } = await request;
    const reply = await callBackend(host.env, backend, { ...call, signal }).finally(
      releaseOf(memory),
    );
    await readReply(reply, reader, (events) =>
      host.transact((tx) => {
        for (const event of events) takeBackendEvent(tx, run.id, agent, event);
      }),
    );
  } catch (error) {
    if (signal.aborted) return;
    logFailure("run_failed", error, { runId: run.id, agent: run.agent });
    const { code, message } = toErrorBody(error);
    host.transact((tx) => endRun(tx, run.id, { type: "error", code, message }));
  }
}

async function readReply(
  reply: ReadableStream<Uint8Array>,
  reader: ReplyReader,
  take: (events: BackendEvent[]) => void,
): Promise<void> {
  const events: BackendEvent[] = [];
  const parser = createParser({
    maxBufferSize: LIMITS.replyLength,
    onEvent: ({ data }) => void events.push(...readEvent(reader, data)),
    onError: ({ type }) => {
      if (type !== "max-buffer-size-exceeded") return;
      const message = `an event of the backend's stream is past the limit of ${formatBytes(LIMITS.replyLength)}`;
      throw new CountersignError("too_large", message);
    },
  });
  const decoder = new TextDecoder();
  try {
    for await (const chunks of inBursts(reply)) {
      try {
        for (const chunk of chunks) parser.feed(decoder.decode(chunk, { stream: true }));
      } finally {
        // One transaction for the whole burst. The events before a bad one are still taken.
        if (events.length > 0) take(events.splice(0));
      }
    }
  } catch (error) {
    throw error instanceof CountersignError ? error : brokenOff();
  }
  if (!reader.isComplete()) throw brokenOff();
  take([{ type: "done" }]);
}

/** Bad data from a backend is not the client's `invalid_input`. */
function readEvent(reader: ReplyReader, data: string): BackendEvent[] {
  try {
    return reader.read(data);
  } catch (error) {
    throw new CountersignError("backend_unavailable", toErrorBody(error).message);
  }
}

function brokenOff(): CountersignError {
  return new CountersignError(
    "backend_unavailable",
    "the backend's stream broke off before its reply was complete",
  );
}

const BURST = { ms: 1, bytes: 16_384 };

/** Batches the chunks that arrive together, so that a fast stream costs few transactions. */
async function* inBursts(stream: ReadableStream<Uint8Array>): AsyncGenerator<Uint8Array[]> {
  const reader = stream.getReader();
  // A failure becomes a value, so that the chunks before it are yielded first.
  const read = (): Promise<ReadableStreamReadResult<Uint8Array> | { error: unknown }> =>
    reader.read().catch((error: unknown) => ({ error }));
  let reading = read();
  for (;;) {
    let next: Awaited<typeof reading> | undefined = await reading;
    if ("error" in next) throw next.error;
    if (next.done) return;

    const timeIsUp = scheduler.wait(BURST.ms).then(() => undefined);
    const chunks: Uint8Array[] = [];
    let bytes = 0;
    while (next && "value" in next && next.value) {
      chunks.push(next.value);
      bytes += next.value.length;
      reading = read();
      next = bytes < BURST.bytes ? await Promise.race([timeIsUp, reading]) : undefined;
    }
    yield chunks;
  }
}
