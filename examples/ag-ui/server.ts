import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { type AGUIEvent, EventType, type RunAgentInput } from "@ag-ui/core";
import { RunAgentInputSchema } from "@ag-ui/core/schemas";
import { EventEncoder } from "@ag-ui/encoder";
import { relayed } from "countersign/guard";
import { runAgent } from "./agent.ts";

async function chat(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const run = relayed({ agent: "assistant", request });
  const input = RunAgentInputSchema.parse(await json(request)) as RunAgentInput;
  const encoder = new EventEncoder();
  const emit = (event: AGUIEvent): void => void response.write(encoder.encodeSSE(event));

  response.writeHead(200, { "Content-Type": encoder.getContentType() });
  // Proxies cut a stream that stays idle while a person thinks.
  const keepAlive = setInterval(() => response.write(":\n\n"), 15_000);
  const disconnected = new AbortController();
  response.on("close", () => {
    clearInterval(keepAlive);
    disconnected.abort();
  });

  const { threadId, runId } = input;
  emit({ type: EventType.RUN_STARTED, threadId, runId });
  try {
    await runAgent(run, input, emit, disconnected.signal);
    emit({ type: EventType.RUN_FINISHED, threadId, runId });
  } catch (error) {
    console.error(String(error));
    emit({ type: EventType.RUN_ERROR, message: "the agent failed" });
  }
}

const server = createServer(async (request, response) => {
  await chat(request, response).catch((error) => response.writeHead(400).write(String(error)));
  response.end();
});

server.listen(Number(process.env.PORT || 8788), "127.0.0.1", () => {
  const { port } = server.address() as AddressInfo;
  console.log(`AG-UI backend listening on http://127.0.0.1:${port} (model: scripted)`);
});
