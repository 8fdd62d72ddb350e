import { CountersignError } from "../../core/protocol/errors.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import { spendRequest } from "../auth/rate-limit.ts";
import { type RunClaims, verifyRunToken } from "../auth/run-token.ts";
import { secretMatches } from "../auth/secrets.ts";
import { type TokenUse, verifyUserToken } from "../auth/user-token.ts";
import { settingsOf } from "../settings/settings.ts";
import type { Ctx } from "./context.ts";

export function bearerOf(c: Ctx): string {
  const token = findBearer(c);
  if (token) return token;
  throw new CountersignError(
    "unauthorized",
    "this route needs a token in the header `Authorization: Bearer <token>`",
  );
}

export async function userOf(c: Ctx, token = bearerOf(c), use?: TokenUse): Promise<Identity> {
  const identity = await verifyUserToken(c.env, token, use);
  spendRequest(c.env, "user", identity);
  return identity;
}

export async function runOf(c: Ctx): Promise<RunClaims> {
  const run = await verifyRunToken(c.env, bearerOf(c));
  spendRequest(c.env, "run", run);
  return run;
}

export function requireRunOf(run: RunClaims, agent: string): RunClaims {
  if (agent === run.agent) return run;
  const message = `this run token is for the agent "${run.agent}", not "${agent}"`;
  throw new CountersignError("forbidden", message);
}

/** Whether the request shows `ADMIN_TOKEN`. */
export async function isAdministrator(c: Ctx): Promise<boolean> {
  const token = findBearer(c);
  return token !== undefined && secretMatches(token, settingsOf(c.env).adminToken);
}

function findBearer(c: Ctx): string | undefined {
  return c.req.header("Authorization")?.match(/^Bearer +(.+)$/is)?.[1];
}
