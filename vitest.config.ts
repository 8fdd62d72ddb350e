import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import { cloudflareTest, readD1Migrations } from "@cloudflare/vitest-plugin";
import { defineConfig } from "vitest/config";
import { WRANGLER_ENV } from "./src/cli/dev/wrangler.ts";

// Production gives an isolate 128 MB. Local workerd has no limit of its own.
const MEMORY_CAP = { MINIFLARE_WORKERD_V8_FLAGS: "--max-old-space-size=128" };
Object.assign(process.env, WRANGLER_ENV);

/** Lets a test import `countersign/...` and get the source, with no build. */
const SOURCE = "countersign-source";

const inNode = {
  extends: true as const,
  ssr: { resolve: { conditions: [SOURCE, "node", "development|production"] } },
};

/** Property tests, and those that run the compiler or a database. They are part of `test:long`. */
const SLOW = "test/unit/**/*.slow.test.ts";

const globalSetup = "test/support/build-worker.ts";

const besideGateway = (name: string, include: string) => ({
  ...inNode,
  test: { name, isolate: false, include: [include], globalSetup },
});

const inWorkerd = (name: string, include: string) => ({
  extends: true as const,
  ssr: { resolve: { conditions: [SOURCE, "workerd", "worker", "module", "browser"] } },
  plugins: [
    cloudflareTest(async () => ({
      wrangler: { configPath: "wrangler.toml" },
      miniflare: {
        r2Buckets: ["TEST_BUCKET"],
        bindings: {
          AUTH_ISSUERS: JSON.stringify([
            {
              issuer: "https://issuer.test",
              audience: "countersign",
              tenantClaim: "tenant",
              rolesClaim: "roles",
            },
          ]),
          ADMIN_TOKEN: "test-admin-token-0123456789abcdef0123456789",
          RUN_TOKEN_SECRET: "test-run-token-secret-0123456789abcdef0123456789",
          BACKEND_KEY: "test-backend-key-0123456789abcdef0123456789",
          TEST_MIGRATIONS: await readD1Migrations("migrations"),
        },
      },
    })),
  ],
  test: {
    name,
    include: [include],
    setupFiles: ["test/support/worker-setup.ts"],
  },
});

export default defineConfig({
  test: {
    // Generous on purpose: a timeout is there to end a hang, not to measure speed.
    testTimeout: 60_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 15_000 } },
    // The example backend must use its scripted model, whatever the developer's shell says.
    // The cache halves the start of each command that a test runs.
    env: {
      ...MEMORY_CAP,
      EXAMPLE_MODEL: "",
      MASTRA_TELEMETRY_DISABLED: "1",
      NODE_COMPILE_CACHE: resolve("node_modules/.cache/node"),
    },
    // Much of a test is waiting, for a timeout or for another process.
    maxWorkers: availableParallelism() + 1,
    projects: [
      {
        ...inNode,
        test: {
          name: "unit",
          isolate: false,
          include: ["test/unit/**/*.test.ts"],
          exclude: [SLOW],
        },
      },
      { ...inNode, test: { name: "unit-slow", isolate: false, include: [SLOW] } },
      inWorkerd("worker", "test/worker/**/*.test.ts"),
      besideGateway("e2e", "test/e2e/**/*.test.ts"),
      besideGateway("long", "test/{long,crash}/*.test.ts"),
      besideGateway("scenarios", "test/scenarios/**/*.test.ts"),
      besideGateway("commands", "test/commands/**/*.test.ts"),
      // Not a test: `npm run record` writes down what a release stores.
      inWorkerd("record", "test/releases/record-storage.ts"),
      { ...inNode, test: { name: "browser", include: ["test/browser/**/*.test.ts"], globalSetup } },
      { ...inNode, test: { name: "python", include: ["test/python/*.test.ts"], globalSetup } },
    ],
  },
});
