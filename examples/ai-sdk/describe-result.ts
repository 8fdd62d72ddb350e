import * as z from "zod";
import type { Prompt } from "./scripted-model.ts";

type ToolPart = Extract<Prompt[number], { role: "tool" }>["content"][number];
export type ToolResult = Extract<ToolPart, { type: "tool-result" }>;

const Refund = z.object({ orderId: z.string(), amount: z.number(), remaining: z.number() });
const Order = z.object({
  id: z.string(),
  item: z.string(),
  total: z.number(),
  refunded: z.number(),
});
const Deletion = z.object({ customerId: z.string() });
const Sent = z.object({ sentTo: z.string() });
const Edited = z.object({ edited: z.literal(true), output: z.unknown() });
const Refusal = z.object({
  authorized: z.literal(false),
  pending: z.boolean().optional(),
  reason: z.string(),
});

/** What the scripted model says of one tool's result. */
export function describeResult({ toolName, output }: ToolResult): string {
  if (output.type === "error-text") {
    const refusal = refusalIn(output.value);
    if (refusal?.pending)
      return `${toolName} is waiting for approval. I will run it once it has that.`;
    return refusal
      ? `I did not run ${toolName}: ${asSentence(refusal.reason.replace(/ within [\d.hms]+$/, " in time"))}`
      : `The tool ${toolName} failed: ${asSentence(output.value.replace(/^Error: /, ""))}`;
  }

  const value = output.type === "json" ? output.value : undefined;
  const edited = Edited.safeParse(value).data;
  return edited
    ? `You changed the arguments. ${describeValue(toolName, edited.output)}`
    : describeValue(toolName, value);
}

function describeValue(toolName: string, value: unknown): string {
  const refund = Refund.safeParse(value).data;
  if (refund) {
    return `I refunded ${dollars(refund.amount)} on ${refund.orderId}, which leaves ${dollars(refund.remaining)}.`;
  }
  const order = Order.safeParse(value).data;
  if (order) {
    return `Order ${order.id} (${order.item}) came to ${dollars(order.total)}, of which ${dollars(order.refunded)} has been refunded.`;
  }
  const sent = Sent.safeParse(value).data;
  if (sent) return `I sent a mail to ${sent.sentTo}.`;
  const deletion = Deletion.safeParse(value).data;
  return deletion ? `I erased customer ${deletion.customerId}.` : `I ran ${toolName}.`;
}

function refusalIn(errorText: string): z.output<typeof Refusal> | undefined {
  try {
    return Refusal.parse(JSON.parse(errorText));
  } catch {
    return undefined;
  }
}

function asSentence(text: string): string {
  return /[.!?]$/.test(text) ? text : `${text}.`;
}

function dollars(amount: number): string {
  return amount.toLocaleString("en-US", { style: "currency", currency: "USD" });
}
