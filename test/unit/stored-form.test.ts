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

test("every key and value that the bundle has gained since 0.1.0 counts as newer", () => {
  const released = new Set(readFileSync("test/releases/0.1.0/surface.txt", "utf8").split("\n"));
  const gained = surface().filter((fact) => fact.startsWith("bundle.") && !released.has(fact));
  const isListed = (fact) => NEWER_KEYS.some((key) => fact.startsWith(`bundle.${key}`));
  expect(gained.filter((fact) => !isListed(fact))).toEqual([]);
});
