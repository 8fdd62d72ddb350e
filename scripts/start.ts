import { interruption, untilInterrupted } from "../src/cli/dev/local-gateway.ts";
import { instructions } from "./demo/instructions.ts";
import { startStack } from "./demo/stack.ts";

const DEFAULT_PORT = 8787;

function readPort(text: string | undefined): number {
  if (!text) return DEFAULT_PORT;
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new Error(`PORT must be a number from 0 to 65535, and is ${JSON.stringify(text)}`);
}

async function serve(interrupted: AbortSignal): Promise<void> {
  const port = readPort(process.env.PORT);
  console.log("Starting the gateway, the example backend and a demo issuer");
  const stack = await startStack({ port, signal: interrupted });
  try {
    console.log(await instructions(stack));
    await untilInterrupted(interrupted, stack.ended);
  } finally {
    await stack.stop();
  }
}

const interrupted = interruption();
await serve(interrupted).catch((error: Error) => {
  if (interrupted.aborted) return;
  console.error(`countersign: ${error.message}`);
  process.exitCode = 1;
});
