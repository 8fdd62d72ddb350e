import { env } from "cloudflare:workers";
import { decodeJwt, UnsecuredJWT } from "jose";
import { afterEach, expect, test, vi } from "vitest";
import {
  isRunToken,
  signRunToken,
  verifyRunToken,
  verifyUserToken,
} from "../../../src/server/auth/tokens.ts";

const claims = {
  runId: "run-1",
  conversationId: "c1",
  agent: "assistant",
  tenantId: "acme",
  principalId: "user-1",
  expiresAt: 4_000_000_000_000,
};

afterEach(() => void vi.useRealTimers());

test("a run token lasts until five minutes after its run's deadline", async () => {
  const token = await signRunToken(env, claims);
  vi.setSystemTime(claims.expiresAt + 299_999);
  expect(await verifyRunToken(env, token)).toEqual(claims);
  vi.setSystemTime(claims.expiresAt + 300_000);
  await expect(verifyRunToken(env, token)).rejects.toThrow("the run token has expired");
});

test("a secret of any length signs, and only that secret verifies", async () => {
  const token = await signRunToken({ ...env, RUN_TOKEN_SECRET: "x" }, claims);
  expect(await verifyRunToken({ ...env, RUN_TOKEN_SECRET: "x" }, token)).toEqual(claims);
  await expect(verifyRunToken(env, token)).rejects.toThrow("not signed by this gateway");
});

test("a run token tells a backend nothing beyond its claims", async () => {
  const token = await signRunToken(env, { ...claims, email: "user-1@example.com" });
  expect(decodeJwt(token)).not.toHaveProperty("email");
});

test("neither kind of token passes for the other", async () => {
  const token = await signRunToken(env, claims);
  expect(isRunToken(token)).toBe(true);
  await expect(verifyUserToken(env, token)).rejects.toThrow("this is a run token");
  for (const other of ["", "a.b.c", new UnsecuredJWT(decodeJwt(token)).encode()]) {
    expect(isRunToken(other)).toBe(false);
    await expect(verifyRunToken(env, other)).rejects.toThrow("this route takes a run token");
  }
});
