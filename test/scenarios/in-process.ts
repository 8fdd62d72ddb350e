import { callIdOf, type Run, relayed } from "countersign/guard";
import * as z from "zod";
import { outputOf, type Turn } from "./subject.ts";

export const orderSchema = z.object({ orderId: z.string(), amount: z.number().optional() });
type Order = z.infer<typeof orderSchema>;

export function executor(turn: Turn, tool: string) {
  // Each framework passes its own options last.
  return async (input: Order, ...rest: object[]) => {
    turn.onExecute(tool, input, callIdOf(rest.at(-1)));
    return outputOf(input);
  };
}

/** What a TypeScript subject passes to `guard`. */
export async function guardOptions({ url, agent, runToken, delegate, totals }: Turn) {
  const request = { headers: new Headers({ "Countersign-Run-Token": runToken }) };
  const facts = totals && {
    async refund_order({ orderId }: Order) {
      if (!Object.hasOwn(totals, orderId)) throw new Error("no such order");
      return { total: totals[orderId] };
    },
  };
  if (!delegate) return { url, agent, request, facts };
  const run: Run = await relayed({ url, agent, request }).child(delegate);
  return { run, facts };
}
