import { generateText, isStepCount, type ModelMessage, tool } from "ai";
import {
  attach,
  callIdOf,
  guard,
  NotResumableError,
  type OwnedRun,
  resume,
  runApproved,
} from "countersign/ai-sdk";
import { Webhook } from "standardwebhooks";
import * as z from "zod";
import { pay } from "./bank.ts";
import { model } from "./scripted-model.ts";
import { load, save } from "./store.ts";

const tools = {
  send_payout: tool({
    inputSchema: z.object({ payee: z.string(), amount: z.number() }),
    execute: (payout, options) => pay(payout, callIdOf(options)),
  }),
};

/** POST /chat. It returns as soon as the model has said that the payout is waiting. */
export async function chat(request: Request): Promise<Response> {
  const { threadId, message } = (await request.json()) as { threadId: string; message: string };
  const token = request.headers.get("Authorization")?.replace("Bearer ", "") ?? "";
  await using run = await attach({ agent: "payouts", token, threadId });
  return Response.json({ text: await reply(run, [{ role: "user", content: message }]) });
}

/** POST /webhook. It may run days later, in another deployment. */
export async function webhook(request: Request): Promise<Response> {
  const verifier = new Webhook(process.env.BACKEND_WEBHOOK ?? "");
  const notice = verifier.verify(await request.text(), Object.fromEntries(request.headers));
  const { type, data } = notice as { type: string; data: { resumeId: string; callId: string } };
  if (type !== "approval.granted") return new Response();
  try {
    await using run = await resume({ agent: "payouts", resumeId: data.resumeId });
    const history = load<ModelMessage>(data.callId);
    const text = await reply(run, [...history, ...(await runApproved(tools, { run }))]);
    console.log(`To ${run.context.principalId}: ${text}`);
  } catch (error) {
    // A notice can come twice, or after a withdrawal. Any other failure has it sent again.
    if (!(error instanceof NotResumableError)) throw error;
  }
  return new Response();
}

async function reply(run: OwnedRun, messages: ModelMessage[]): Promise<string> {
  const guarded = await guard(tools, { run });
  const result = await generateText({ model, messages, tools: guarded, stopWhen: isStepCount(5) });
  for (const { callId } of run.deferred) save(callId, [...messages, ...result.responseMessages]);
  return result.text;
}
