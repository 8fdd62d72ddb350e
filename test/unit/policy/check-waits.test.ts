import { expect, test } from "vitest";
import { readBundle } from "../../../src/tooling/lint/index.ts";

const onPay = { action: "execute", resourceType: "tool", ids: ["pay"] };
const backend = { url: "https://backend.test/", protocol: "frames" };

function problemsOf(settings: object, obligation: object = { approvers: { roles: ["clerk"] } }) {
  const bundle = {
    version: 1,
    agents: { a: { backend, tools: [{ name: "pay", effect: "external-write" }], ...settings } },
    roles: { clerk: { permissions: [onPay] } },
    restrictions: [
      { id: "four-eyes", ...onPay, obligations: [{ kind: "requires-approval", ...obligation }] },
    ],
  };
  const { problems } = readBundle(JSON.stringify(bundle));
  return problems.map(({ severity, code, message }) => `${severity} ${code}: ${message}`);
}

test.for([
  [
    { backend: undefined, mode: "observe", showMessage: true },
    /^warning unused_setting: showMessage/,
  ],
  [
    {},
    /^warning wait_too_short: "pay" needs approvers \(four-eyes\).*set deferAfter, and an authorizeTimeout longer than 5m$/,
  ],
  [{ authorizeTimeout: "24h", runTimeout: "24h" }, /^warning wait_too_short: .*set deferAfter$/],
  [{ deferAfter: "0s" }, /^warning wait_too_short: .*expires after 5m/],
  [
    { authorizeTimeout: "24h", mode: "observe" },
    /^error run_timeout_too_short: .*or set deferAfter$/,
  ],
  [{ claimTimeout: "1h", mode: "observe" }, /^warning unused_setting/],
  [
    {
      deferAfter: "0s",
      authorizeTimeout: "24h",
      backend: { ...backend, forwardAuthorization: true },
    },
    /^error invalid_backend: deferAfter cannot stand beside forwardAuthorization/,
  ],
  [{ deferAfter: "0s", authorizeTimeout: "24h", claimTimeout: "0s" }, /^error invalid_value/],
])("an agent with %j has one problem", ([settings, problem]) => {
  expect(problemsOf(settings)).toEqual([expect.stringMatching(problem)]);
});

test.for([
  { deferAfter: "0s", authorizeTimeout: "72h" },
  { deferAfter: "30s", authorizeTimeout: "1h", claimTimeout: "1h" },
  { authorizeTimeout: "1h", backend: { ...backend, forwardAuthorization: true } },
  { mode: "observe" },
])("an agent with %j has none", (settings) => {
  expect(problemsOf(settings)).toEqual([]);
});

test("a request that only its requester answers may be short", () => {
  expect(problemsOf({}, {})).toEqual([]);
});
