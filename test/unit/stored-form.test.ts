import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { fromStoredForm, NEWER_KEYS, toStoredForm } from "../../src/core/bundle/stored.ts";
import { surface } from "../releases/surface.ts";

const NEWER = ["agents[].tools[].summary"];
const bundleWith = (tool) => ({
  version: 1,
  agents: { a: {}, b: { tools: [{ name: "x" }, tool] } },
});

test("a bundle that 0.1.0 understands is stored as the JSON that it parses", () => {
  const bundle = bundleWith({ name: "summary" });
  expect(JSON.parse(toStoredForm(bundle, NEWER))).toEqual(bundle);
  expect(fromStoredForm(JSON.stringify(bundle))).toEqual(bundle);
});

test("a bundle with a newer key is stored so that 0.1.0 fails to parse it", () => {
  const bundle = bundleWith({ name: "y", summary: "" });
  const stored = toStoredForm(bundle, NEWER);
  expect(() => JSON.parse(stored)).toThrow(SyntaxError);
  expect(fromStoredForm(stored)).toEqual(bundle);
});

test("so is one with a newer value of an old key", () => {
  expect(() => JSON.parse(toStoredForm(bundleWith({ editable: "anyone" })))).toThrow(SyntaxError);
  expect(JSON.parse(toStoredForm(bundleWith({ editable: true }))).version).toBe(1);
});

test("every key and value that the bundle has gained since 0.1.0 counts as newer", () => {
  const released = new Set(readFileSync("test/releases/0.1.0/surface.txt", "utf8").split("\n"));
  const gained = surface().filter((fact) => fact.startsWith("bundle.") && !released.has(fact));
  // `approvers` without `roles` has `principals`, which is listed.
  const isListed = (fact) =>
    fact.endsWith("approvers.roles is optional") ||
    NEWER_KEYS.some((key) => fact.startsWith(`bundle.${key}`));
  expect(gained.filter((fact) => !isListed(fact))).toEqual([]);
});
