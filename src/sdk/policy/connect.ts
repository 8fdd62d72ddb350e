import * as z from "zod";
import type { AuthorizationPolicy, Decision, ExecutionContext } from "../../core/policy/port.ts";
import type { ContextReply } from "../../core/protocol/decision-requests.ts";
import { CountersignError, type ErrorCode, misconfigured } from "../../core/protocol/errors.ts";
import type { PermissionScope } from "../../core/protocol/scope.ts";
import { addressOf, type GatewayOptions, gatewayAt, send } from "../guard/gateway.ts";
import { canText, keepVisible, undecided } from "./request.ts";

/** How `connect` reaches the gateway, and for whom. */
export interface ConnectOptions extends GatewayOptions {
  /** The agent that is acting. Default: the run's, or else the bundle's default. */
  agent?: string;
  /** The user's JWT or a run token. A function is called for each request. */
  token: string | (() => string | Promise<string>);
}

/** A policy that asks the gateway, on behalf of one token's principal. */
export interface ConnectedPolicy extends AuthorizationPolicy {
  /** Whom the token names. The other methods refuse any other context. */
  context(): Promise<ExecutionContext>;
}

type TokenContext = ContextReply & { token: string };

/**
 * The gateway's policy, for the one principal whose token this is.
 * @example
 * ```ts
 * import { connect } from "countersign";
 *
 * const policy = connect({ url: "https://gateway.example.com", token: "<the user's JWT>" });
 * const context = await policy.context();
 * const order = { type: "order", id: "A1", tenantId: context.tenantId };
 * const { allow, obligations } = await policy.can(context, "read", order);
 * ```
 */
export function connect(options: ConnectOptions): ConnectedPolicy {
  const address = addressOf(options);
  const issued = new WeakSet<ExecutionContext>();
  let latest: TokenContext | undefined;

  async function ask<T>(
    token: string,
    path: string,
    reply: z.ZodType<T>,
    body?: string,
  ): Promise<T> {
    const method = body === undefined ? "GET" : "POST";
    const read = reply.safeParse(await send(gatewayAt(address, token), { method, path, body }));
    if (read.success) return read.data;
    const message = `COUNTERSIGN_URL (or the option "url") must be the gateway's own address, but the reply to ${path} is not the gateway's`;
    throw misconfigured(message);
  }

  async function currentToken(): Promise<string> {
    return typeof options.token === "function" ? options.token() : options.token;
  }

  async function open(token: string): Promise<TokenContext> {
    const { context, agent } = await ask(token, "/v1/context", contextReply);
    latest = { token, context, agent: options.agent ?? agent };
    return latest;
  }

  /** The gateway decides for the token, so its answer would be wrong for anybody else. */
  async function sessionFor(given: ExecutionContext): Promise<TokenContext> {
    const token = await currentToken();
    const fits = ({ context }: TokenContext): boolean =>
      isSamePrincipal(given, context) && (issued.has(given) || holdsTheSame(given, context));
    const session = latest?.token === token && fits(latest) ? latest : await open(token);
    if (fits(session)) return session;
    const message = "this context is not the token's; pass the one that context() gives";
    throw new CountersignError("forbidden", message);
  }

  return {
    async context() {
      const { context } = await open(await currentToken());
      const frozen = Object.freeze({ ...context, roleIds: Object.freeze([...context.roleIds]) });
      issued.add(frozen);
      return frozen;
    },

    async can(context, action, resource, call = {}) {
      try {
        const { token, agent } = await sessionFor(context);
        const body = canText(action, resource, call, agent, crypto.randomUUID());
        return await ask(token, "/v1/can", decisionReply, body);
      } catch (error) {
        if (hasCode(error, "unavailable", "rate_limited")) return undecided(error.message, 0);
        throw error;
      }
    },

    async filterTools(context, tools) {
      const session = await sessionFor(context);
      return keepVisible(tools, session.agent, async (agent) => {
        try {
          const body = JSON.stringify({ agent, requestId: crypto.randomUUID() });
          const listed = await ask(session.token, "/v1/filter-tools", toolsReply, body);
          return listed.tools.map(({ name }) => name);
        } catch (error) {
          // For the acting agent itself, these two are misconfigurations and must not look like a refusal.
          if (agent !== session.agent && hasCode(error, "forbidden", "not_found")) return [];
          throw error;
        }
      });
    },

    async scope(context, resourceType, action) {
      const { token, agent } = await sessionFor(context);
      const body = JSON.stringify({ resourceType, action, agent, requestId: crypto.randomUUID() });
      return ask(token, "/v1/scope", scopeReply, body);
    },
  };
}

function isSamePrincipal(given: ExecutionContext, own: ExecutionContext): boolean {
  return (
    given.principalId === own.principalId &&
    given.tenantId === own.tenantId &&
    (given.conversationId === undefined || given.conversationId === own.conversationId)
  );
}

/** The gateway would silently ignore roles, attributes or claims that the caller added. */
function holdsTheSame(given: ExecutionContext, own: ExecutionContext): boolean {
  const roles = new Set(given.roleIds);
  return (
    roles.size === own.roleIds.length &&
    own.roleIds.every((role) => roles.has(role)) &&
    Object.keys({ ...given.attributes, ...given.claims }).length === 0
  );
}

function hasCode(error: unknown, ...codes: ErrorCode[]): error is CountersignError {
  return error instanceof CountersignError && codes.includes(error.code);
}

/** Checks enough fields to tell the gateway's reply from another server's 200, and strips none. */
function shaped<T>(shape: z.ZodRawShape): z.ZodType<T> {
  const outline = z.object(shape);
  return z.custom<T>((value) => outline.safeParse(value).success);
}

const contextReply: z.ZodType<ContextReply> = shaped({
  context: z.object({
    principalId: z.string(),
    tenantId: z.string(),
    roleIds: z.array(z.string()),
  }),
});

const decisionReply: z.ZodType<Decision> = shaped({
  allow: z.boolean(),
  obligations: z.array(z.object({ kind: z.string() })),
  policyVersion: z.number(),
});

const scopeReply: z.ZodType<PermissionScope> = shaped({
  tenantId: z.string(),
  filter: z.object({ op: z.string() }),
  redactions: z.array(z.unknown()),
  policyVersion: z.number(),
});

const toolsReply = z.object({ tools: z.array(z.object({ name: z.string() })) });
