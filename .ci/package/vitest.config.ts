import { defineConfig } from "vitest/config";
import { WRANGLER_ENV } from "../../src/cli/dev/wrangler.ts";

// Not part of `npm test`: it installs the package from scratch, which needs the registry.
export default defineConfig({
  test: {
    include: [".ci/package/*.test.ts"],
    env: WRANGLER_ENV,
    // Each packs the checkout, which may build it.
    fileParallelism: false,
    testTimeout: 180_000,
    hookTimeout: 600_000,
  },
});
