import { defineConfig } from "vitest/config";
import { WRANGLER_ENV } from "../src/cli/dev/wrangler.ts";

Object.assign(process.env, WRANGLER_ENV);

export default defineConfig({
  test: {
    include: [".ci/{authzen,programs,tau-bench,workers}/*.test.ts"],
    globalSetup: "test/support/build-worker.ts",
    testTimeout: 60_000,
    hookTimeout: 120_000,
  },
});
