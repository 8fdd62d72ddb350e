import { tool } from "ai";
import * as z from "zod";

export const tools = {
  refund_order: tool({
    description: "Refund an order.",
    inputSchema: z.object({ orderId: z.string(), amount: z.number() }),
    execute: async ({ amount }) => ({ refunded: amount }),
  }),
};
