import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { needs, officeBundle, onRefunds } from "../approvals.ts";
import { type Gateway, startGateway } from "../gateway.ts";
import { SHOP_TOOLS } from "../shop.ts";
import { newKey, newProgram } from "./programs.ts";
import { type ModelProvider, type Step, startProvider } from "./provider.ts";

export const refund = (amount: number, more = {}) => ({
  name: "refund_order",
  input: { amount },
  ...more,
});
export const lookup = (more = {}) => ({ name: "lookup_order", input: { id: "A-1" }, ...more });
export const DENIED = { authorized: false, reason: "a person denied this call" };

const [lookupTool, refundTool, deleteTool] = SHOP_TOOLS;

const TOOLS = [
  lookupTool,
  { ...refundTool, editable: true, remember: "input.amount <= approved.amount" },
  deleteTool,
  { name: "find_customer", effect: "read" },
  { name: "read_mail", effect: "read", untrusted: true },
  { name: "send_mail", effect: "external-write", authorize: "history.untrusted" },
  {
    name: "give_credit",
    effect: "external-write",
    authorize: "totals.credit + input.amount > 100.0",
  },
  { name: "exec", effect: "destructive", authorize: 'input.input != "ls"', editable: true },
  { name: "web_search", effect: "read", runsAt: "provider" },
  { name: "code_interpreter", effect: "read", authorize: true },
  { name: "github", match: "mcp__github__*", effect: "external-write", authorize: true },
];

export function modelBundle(provider: ModelProvider, restrictions: object[] = []) {
  const base = { model: provider.settings, tools: TOOLS };
  const agents = {
    assistant: base,
    patient: { ...base, deferAfter: "1s", authorizeTimeout: "72h" },
    leisurely: { ...base, deferAfter: "1h", authorizeTimeout: "72h" },
    hasty: { ...base, authorizeTimeout: "1s" },
    watched: { ...base, mode: "observe" },
    bare: { tools: TOOLS },
  };
  const bundle = officeBundle(agents, {
    totals: {
      credit: { tools: ["give_credit"], sum: "input.amount", per: "tenant", window: "1h" },
    },
    restrictions: [
      onRefunds("large", "input.amount > 1000.0", needs(["manager"], 2)),
      {
        ...{ id: "cards", action: "execute", resourceType: "tool", ids: ["find_customer"] },
        obligations: [{ kind: "redact", fields: ["card"] }],
      },
      ...restrictions,
    ],
  });
  const ids = TOOLS.map(({ name }) => name).filter((name) => name !== "delete_customer");
  bundle.roles.support.permissions[0].ids = ids;
  return bundle;
}

/** A gateway in front of the scripted provider, for one test file. A test fails if the provider refuses. */
export function useModelShop() {
  const scripts = [];
  const shop = {
    gateway: undefined as Gateway,
    provider: undefined as ModelProvider,

    script(steps: Step[], options?) {
      scripts.push(shop.provider.script(steps, options));
      return scripts.at(-1);
    },

    async start(way, steps: Step[], { agent = undefined, mayTrim = false, ...options } = {}) {
      const key = await newKey(shop.gateway, agent);
      const script = shop.script(steps, { mayTrim });
      return { ...key, script, program: newProgram(key, way, script, options) };
    },
  };
  beforeAll(async () => {
    shop.provider = await startProvider();
    const { provider } = shop;
    shop.gateway = await startGateway({ bundle: modelBundle(provider), vars: provider.vars });
  });
  afterEach(() => expect(scripts.splice(0).flatMap(({ refusals }) => refusals)).toEqual([]));
  afterAll(() => Promise.all([shop.gateway.stop(), shop.provider.stop()]));
  return shop;
}
