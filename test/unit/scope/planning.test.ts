import { describe, expect, test } from "vitest";
import { readTenantPolicy } from "../../../src/core/bundle/tenant-policy.ts";
import { scopeOf } from "../../../src/core/policy/scope.ts";
import { bundleFrom, policyFrom, problemsIn, userWith } from "../policy/fixtures.ts";
import { DOCUMENT } from "./arbitraries.ts";
import { NOW } from "./support.ts";

const READ = { action: "read", resourceType: "document" };
const NEVER = { op: "never" };

function bundleWith(permissions: object[], restrictions: object[] = []) {
  return {
    resourceTypes: { document: DOCUMENT },
    roles: { reader: { permissions: permissions.map((rule) => ({ ...READ, ...rule })) } },
    restrictions: restrictions.map((rule, at) => ({ id: `r${at}`, ...READ, ...rule })),
  };
}

function scopeFor(bundle: object, claims = {}, resourceType = "document") {
  return scopeOf(policyFrom(bundle), { ...userWith("reader"), claims }, { resourceType, now: NOW });
}

const granting = (when: string, claims = {}) => scopeFor(bundleWith([{ when }]), claims).filter;
const denying = (when: string, claims = {}) =>
  scopeFor(bundleWith([{}], [{ when, deny: "no" }]), claims).filter;
const thousand = Array.from({ length: 1000 }, (_, at) => at);

test("a scope names its tenant, roles, columns and version", () => {
  expect(scopeFor(bundleWith([{ when: "resource.owner == principal.id" }]))).toMatchObject({
    tenantId: "acme",
    roleIds: ["reader"],
    filter: { op: "eq", field: "owner", value: "user-1" },
    fields: { id: { type: "string", column: "id" }, open: { type: "boolean", column: "is_open" } },
    tenantColumn: "org",
    policyVersion: 7,
  });
});

test.each([
  ["documnet", 'no resource type "documnet"; did you mean "document"?'],
  ["constructor", 'no resource type "constructor"'],
  ["tool", '"tool" is built in'],
])("a scope of %s is refused with the reason", (type, message) => {
  expect(() => scopeFor(bundleWith([{}]), {}, type)).toThrow(
    expect.objectContaining({ code: "invalid_input", message: expect.stringContaining(message) }),
  );
});

describe("faults that policy-to-SQL adapters have shipped", () => {
  test("has() is not always true", () => {
    expect(granting("has(resource.owner)")).toEqual({ op: "present", field: "owner" });
    expect(denying("has(resource.owner)")).toEqual({ op: "absent", field: "owner" });
  });

  test("negation does not let a NULL through", () => {
    expect(granting("!(resource.owner in [])")).toEqual({ op: "present", field: "owner" });
  });

  test("an empty list or junction becomes a constant", () => {
    expect(granting("resource.owner in []")).toEqual(NEVER);
    expect(granting("[].all(x, x in resource.tags)")).toEqual({ op: "always" });
  });

  test("a comparison with the value first is not flipped", () => {
    expect(granting("2 < resource.level")).toEqual({ op: "gt", field: "level", value: 2 });
  });

  test("NaN orders nothing, in a grant or in a denial", () => {
    expect(granting('resource.level < double("NaN")')).toEqual(NEVER);
    expect(denying('resource.level < double("NaN")')).toEqual(NEVER);
  });
});

describe("what the principal brings", () => {
  test("a missing claim grants nothing, and makes a restriction hide everything", () => {
    expect(granting("resource.owner != principal.claims.team")).toEqual(NEVER);
    expect(denying("resource.owner == principal.claims.team")).toEqual(NEVER);
  });

  test("values that no row can hold never reach the database", () => {
    const claims = { teams: ["a", 3, null, ["b"], "a\0", "\ud83d"] };
    expect(granting("resource.owner in principal.claims.teams", claims)).toEqual({
      op: "eq",
      field: "owner",
      value: "a",
    });
  });

  test("half a surrogate pair in a text search hides the rows", () => {
    expect(denying("resource.title.contains(principal.claims.x)", { x: "\ud83d" })).toEqual(NEVER);
  });

  test("a restriction that runs past the step limit hides everything", () => {
    const when = "principal.claims.x.exists(a, principal.claims.x.exists(b, resource.level == b))";
    expect(denying(when, { x: thousand })).toEqual(NEVER);
  });

  test("a loop variable may be called resource", () => {
    expect(granting('resource.tags.exists(resource, resource == "a")')).toEqual({
      op: "has_any",
      field: "tags",
      values: ["a"],
    });
  });
});

describe("size", () => {
  test.each([
    ["equalities", (n: number) => ({ when: `resource.owner == "u${n}"` }), "in", "not_in"],
    ["ids", (n: number) => ({ ids: [`d${n}`] }), "in", "not_in"],
    ["members", (n: number) => ({ when: `"g${n}" in resource.tags` }), "has_any", "has_none"],
    ["bounds", (n: number) => ({ when: `resource.level <= ${n}` }), "le", "gt"],
  ])("a thousand rules of %s become one test", (_, rule, granted, cleared) => {
    const denials = thousand.map((n) => ({ ...rule(n), deny: "no" }));
    expect(scopeFor(bundleWith(thousand.map(rule))).filter.op).toBe(granted);
    expect(scopeFor(bundleWith([{}], denials)).filter.op).toBe(cleared);
  });

  test("rules that differ only in their ids share their condition", () => {
    const rules = thousand.map((n) => ({ ids: [`d${n}`], when: "resource.open" }));
    expect(scopeFor(bundleWith(rules)).filter).toMatchObject({
      op: "and",
      filters: [{ field: "open" }, { op: "in", field: "id" }],
    });
  });

  test("a chain of ternaries grows with its length", () => {
    const links = thousand
      .slice(0, 40)
      .map((n) => `resource.level == ${n} ? resource.id == "${n}" :`);
    const filter = JSON.stringify(granting(`${links.join(" ")} false`));
    expect(filter.match(/"field"/g)?.length).toBeLessThanOrEqual(3 * links.length);
  });

  test("a redaction asks of a row only that its condition can be evaluated", () => {
    const obligations = [{ kind: "redact", fields: ["title"] }];
    expect(scopeFor(bundleWith([{}], [{ when: "resource.level > 2", obligations }]))).toMatchObject(
      {
        filter: { op: "present", field: "level" },
        redactions: [{ fields: ["title"], filter: { op: "gt", field: "level", value: 2 } }],
      },
    );
  });
});

describe("publication", () => {
  test.each([
    ['resource.ownr == "a"', 'no attribute "ownr"; did you mean "owner"?'],
    ["has(resource.constructor)", "declare it under resourceTypes"],
    ['resource.tenantId == "a"', "the tenant is always checked"],
    ['resource[principal.id] == "a"', "name is computed"],
    ["resource.owner == resource.title", "both sides depend on the resource"],
    ['resource.title.matches("a+")', "use startsWith"],
    ['resource.title.lowerAscii() == "a"', "applies lowerAscii"],
    ["resource.level + 1.0 > 2.0", "calculate on the other side"],
    ["principal.id.startsWith(resource.owner)", "argument of startsWith"],
    ["principal.id in [resource.owner]", "joined with ||"],
    ['"a" in resource.title', '"title" is a string'],
    ['resource.tags == ["a"]', '"tags" is a list'],
    ["resource.level", '"level" is a number'],
    ["size(resource.tags) > 1", "whether a size is zero"],
    ["size(resource.tags) == 1", "whether a size is zero"],
    ['resource.tags.exists(t, t.startsWith("a"))', "only with ==, != and in"],
    ['resource.tags.exists(t, t == "a" && resource.open)', "out of the loop"],
    ['resource.tags.exists_one(t, t == "a")', "use exists or all"],
    ["(resource.open ? 1 : true) == true", "a whole test in each branch"],
    ["size(resource) > 0", "as a whole"],
    ["resource.open == (resource.open == (resource.open == resource.open))", "more than 2 deep"],
    ["((resource.open ? true : false) ? true : false) ? true : false", "more than 2 deep"],
  ])("refuses %s, and says what to write", (when, advice) => {
    expect(problemsIn(bundleWith([{ when }]))).toMatchObject([
      { code: "unfilterable_condition", message: expect.stringContaining(advice) },
    ]);
  });

  test("refuses the same in a tenant's policy", () => {
    const rule = { id: "r", ...READ, when: 'resource.title.matches("a")', deny: "no" };
    const text = JSON.stringify({ restrictions: [rule] });
    expect(readTenantPolicy(text, bundleFrom(bundleWith([{}])))).toMatchObject({
      problems: [{ code: "unfilterable_condition", path: "restrictions[0].when" }],
    });
  });

  test("accepts any function of the principal and the time", () => {
    const when = 'principal.id.matches("^user") && resource.level < now.getFullYear()';
    expect(granting(when)).toEqual({ op: "lt", field: "level", value: 2026 });
  });
});
