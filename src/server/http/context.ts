import type { Context } from "hono";
import type { Env } from "../settings/env.ts";

export type AppEnv = { Bindings: Env };
export type Ctx = Context<AppEnv>;
