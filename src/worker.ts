import { pruneEvents } from "./server/audit/prune.ts";
import { app } from "./server/http/app.ts";
import { type Env, settingsOf } from "./server/settings/settings.ts";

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
    const { auditRetentionMs } = settingsOf(env);
    if (auditRetentionMs !== undefined) await pruneEvents(env.DB, Date.now() - auditRetentionMs);
  },
};
