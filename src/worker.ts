import { maintainAudit } from "./server/audit/maintain.ts";
import { consumeEvents } from "./server/durable/audit-outbox.ts";
import { app } from "./server/http/app.ts";
import type { Env } from "./server/settings/settings.ts";

export { Conversation } from "./server/conversation/conversation.ts";
export { Tenant } from "./server/tenant/tenant.ts";

/**
 * The gateway. A Worker's entry file re-exports it with its two Durable Object classes.
 * @example
 * ```ts
 * export { Conversation, default, Tenant } from "countersign/worker";
 * ```
 */
export default {
  fetch: (request: Request, env: Env, context: ExecutionContext): Response | Promise<Response> =>
    app.fetch(request, env, context),

  async scheduled(_: ScheduledController, env: Env): Promise<void> {
    await maintainAudit(env);
  },

  queue: (batch: MessageBatch<string>, env: Env): Promise<void> => consumeEvents(env.DB, batch),
};
