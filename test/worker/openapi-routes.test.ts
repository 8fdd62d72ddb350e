import { expect, test } from "vitest";
import document from "../../public/openapi.json" with { type: "json" };
import { app } from "../../src/server/http/app.ts";

test("the OpenAPI document lists exactly the app's routes; see scripts/schemas/openapi", () => {
  const served = app.routes
    .filter(({ method }) => method !== "ALL")
    .map(
      ({ method, path }) => `${method} ${path.replace(/:(\w+)/g, "{$1}").replace("*", "{file}")}`,
    );
  const listed = Object.entries(document.paths).flatMap(([path, operations]) =>
    Object.keys(operations).map((method) => `${method.toUpperCase()} ${path}`),
  );
  expect(listed.sort()).toEqual([...new Set(served)].sort());
});

test("without its asset, the route names the binding and needs no other setting", async () => {
  const response = await app.request("/openapi.json", {}, {});
  expect(response.status).toBe(503);
  expect(await response.text()).toContain("ASSETS");
});
