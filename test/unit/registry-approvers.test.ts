import { createPolicy, createToolRegistry, delegatingTool } from "countersign";
import { describe, expect, test, vi } from "vitest";
import { shopBundle } from "../support/shop.ts";

const agent = "assistant";
const context = { principalId: "user-1", tenantId: "acme", roleIds: ["support"] };
const TWO_MANAGERS = { kind: "requires-approval", approvers: { roles: ["manager"], count: 2 } };
const requester = { principalId: "user-1", roles: ["support", "manager"] };
const manager = (principalId: string) => ({ principalId, roles: ["manager"] });
const quorum = [requester, manager("m-1"), manager("m-2")];

/** A refund past 10 always needs its requester. */
function policyOf(...obligations: object[]) {
  const rule = { id: "large", action: "execute", resourceType: "tool", obligations };
  const bundle = shopBundle(undefined, { restrictions: obligations.length > 0 ? [rule] : [] });
  return createPolicy({ ...bundle, roles: { ...bundle.roles, manager: {} } }, { audit() {} });
}

describe.for(["a registry", "an envelope", "both layers"])("%s", (layers) => {
  function host(policy, check) {
    const [execute, sink, audit] = [vi.fn(() => "refunded"), vi.fn(), vi.fn()];
    const deps = { policy, agent, audit, onMisconfiguration: sink };
    const bare = { name: "refund_order", execute };
    const tool =
      layers === "a registry" ? bare : delegatingTool(bare, { ...deps, approvals: check });
    const providers = [{ listTools: () => [tool] }];
    const registry = createToolRegistry({ ...deps, providers, approval: check });
    const call = (input: object = { amount: 240 }, toolCallId = "call_0") =>
      layers === "an envelope"
        ? tool.execute(input, { context, toolCallId })
        : registry.execute(context, { tool: tool.name, toolCallId, input });
    const events = () => audit.mock.calls.map(([event]) => event);
    return { call, execute, sink, events };
  }

  test("tells the check the obligations, and audits each approver", async () => {
    const check = vi.fn((_request) => ({ approved: true, approvals: quorum }));
    const { call, events } = host(policyOf(TWO_MANAGERS), check);

    expect(await call()).toBe("refunded");
    expect(check).toHaveBeenCalledOnce();
    expect(check.mock.calls[0][0].obligations).toContainEqual(TWO_MANAGERS);
    expect(events().map(({ kind, approverId }) => `${kind} ${approverId}`)).toEqual([
      "approved user-1",
      "approved m-1",
      "approved m-2",
      "allowed_write m-2",
    ]);
  });

  test("takes a bare yes for the requester's, and for nobody else's", async () => {
    const yes = () => ({ approved: true, approverId: "m-1" });
    expect(await host(policyOf(), yes).call()).toBe("refunded");

    const { call, execute, sink, events } = host(policyOf(TWO_MANAGERS), yes);
    await expect(call()).rejects.toMatchObject({ code: "capability_unavailable" });
    expect(execute).not.toHaveBeenCalled();
    expect(sink.mock.calls).toMatchObject([[{ message: expect.stringContaining("`approvals`") }]]);
    expect(events().map(({ kind }) => kind)).toEqual(["misconfigured", "denied"]);
  });

  test.for([
    ["one manager and the requester", [requester, manager("m-1")]],
    ["one manager twice", [requester, manager("m-1"), manager("m-1")]],
    ["somebody without the role", [requester, manager("m-1"), { principalId: "x", roles: [] }]],
    ["two managers without the requester", quorum.slice(1)],
    ["approvers with no id", [requester, manager(""), manager(undefined), null]],
    ["nobody", []],
  ])("denies a call approved by %s", async ([, approvals]) => {
    const settle = vi.fn();
    const check = () => ({ approved: true, approvals, settle });
    const { call, execute } = host(policyOf(TWO_MANAGERS), check);

    await expect(call()).rejects.toMatchObject({ code: "approval_required" });
    expect(execute).not.toHaveBeenCalled();
    expect(settle.mock.calls).toMatchObject([[{ isError: true }]]);
  });

  test("is not misled by a check that changes the obligations", async () => {
    function check({ obligations }) {
      for (const obligation of obligations) delete obligation.approvers;
      return { approved: true, approvals: [requester] };
    }
    await expect(host(policyOf(TWO_MANAGERS), check).call()).rejects.toMatchObject({
      code: "approval_required",
    });
  });

  test("denies a call whose approvers were published during the wait", async () => {
    let current = policyOf();
    const policy = { ...current, can: (...question) => current.can(...question) };
    const { call, execute, sink } = host(policy, () => {
      current = policyOf(TWO_MANAGERS);
      return { approved: true };
    });

    await expect(call()).rejects.toMatchObject({
      code: "approval_required",
      reason: expect.stringContaining("manager"),
    });
    expect(execute).not.toHaveBeenCalled();
    expect(sink).not.toHaveBeenCalled();
  });

  test("enforces the bundle's inputSchema before anybody is asked", async () => {
    const check = vi.fn(() => ({ approved: true }));
    const { call, execute } = host(policyOf(), check);

    await expect(call({ amount: "240" })).rejects.toMatchObject({ code: "invalid_input" });
    expect([check.mock.calls, execute.mock.calls]).toEqual([[], []]);
  });

  test.for([0, 4096])("takes a toolCallId of %d characters", async (length) => {
    const { call } = host(policyOf(), () => ({ approved: true }));
    expect(await call(undefined, "c".repeat(length))).toBe("refunded");
  });
});

test("the registry's approval does not meet an envelope's stricter policy", async () => {
  const check = () => ({ approved: true, approvals: [requester] });
  const execute = vi.fn();
  const deps = { policy: policyOf(TWO_MANAGERS), agent, approvals: check };
  const tool = delegatingTool({ name: "refund_order", execute }, deps);
  const providers = [{ listTools: () => [tool] }];
  const registry = createToolRegistry({ policy: policyOf(), agent, providers, approval: check });

  await expect(
    registry.execute(context, { tool: tool.name, toolCallId: "c", input: { amount: 240 } }),
  ).rejects.toMatchObject({ code: "approval_required" });
  expect(execute).not.toHaveBeenCalled();
});
