import { fork } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { wrapLanguageModel } from "ai";
import { createApp } from "../../examples/ai-sdk/app.ts";
import type { Mail } from "../../examples/ai-sdk/mail.ts";
import type { Order } from "../../examples/ai-sdk/orders.ts";
import { type Prompt, scriptedModel } from "../../examples/ai-sdk/scripted-model.ts";
import { listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";

const THIS_FILE = fileURLToPath(import.meta.url);

/** What the model was given for one step. */
export interface ModelCall {
  prompt: Prompt;
  tools: string[];
}

export type ExampleBackend = Awaited<ReturnType<typeof startExampleBackend>>;

/** Runs the example's own route in a process of its own, and records what its model is given. */
export async function startExampleBackend(gateway: { url: string }, wantedPort = 0) {
  const child = fork(THIS_FILE, {
    execArgv: ["--conditions=countersign-source"],
    env: { COUNTERSIGN_URL: gateway.url, PORT: String(wantedPort) },
  });
  const exited = once(child, "exit");
  const [port] = await Promise.race([
    once(child, "message"),
    exited.then(() => Promise.reject(new Error("the example backend exited before it listened"))),
  ]);
  const url = loopbackUrl(port);

  async function orders(): Promise<Order[]> {
    return (await (await fetch(`${url}/orders`)).json()).orders;
  }

  return {
    url,
    port,
    /** For an agent's `backend`. */
    settings: { url: `${url}/chat`, protocol: "ai-sdk" },
    orders,

    /** The amounts refunded on an order so far, oldest first. */
    async refunds(orderId = "A-1"): Promise<number[]> {
      return (await orders()).find((order) => order.id === orderId)?.refunds ?? [];
    },

    async mail(): Promise<Mail[]> {
      return (await (await fetch(`${url}/mail`)).json()).mail;
    },

    /** Every model call so far, oldest first. */
    async modelCalls(): Promise<ModelCall[]> {
      child.send("modelCalls");
      const [calls] = await once(child, "message");
      return calls;
    },

    async stop(signal?: NodeJS.Signals): Promise<void> {
      child.kill(signal);
      await exited;
    },
  };
}

/** The `output` of each tool result in a prompt, oldest first. */
export function toolOutputsIn(prompt: Prompt = []): unknown[] {
  return prompt
    .flatMap((message) => (message.role === "tool" ? message.content : []))
    .flatMap((part) => (part.type === "tool-result" ? [part.output] : []));
}

/** A denial as it must stand in a prompt. */
export function deniedOutput(reason: string): object {
  return { type: "error-text", value: JSON.stringify({ authorized: false, reason }) };
}

async function serve(): Promise<void> {
  const calls: ModelCall[] = [];
  const model = wrapLanguageModel({
    model: scriptedModel(null),
    middleware: {
      async transformParams({ params }) {
        calls.push({ prompt: params.prompt, tools: (params.tools ?? []).map((tool) => tool.name) });
        return params;
      },
    },
  });
  process.on("message", () => process.send?.(calls));
  process.on("disconnect", () => process.exit());
  process.send?.(await listen(createApp(model), Number(process.env.PORT)));
}

if (process.argv[1] === THIS_FILE) await serve();
