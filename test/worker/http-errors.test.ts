import { Hono } from "hono";
import { expect, test, vi } from "vitest";
import { logRequest } from "../../src/server/http/app.ts";
import { answerError } from "../../src/server/http/request.ts";

test("an unexpected failure shows nothing of itself to the caller or the log", async () => {
  using logged = vi.spyOn(console, "error").mockImplementation(() => {});
  const app = new Hono().onError(answerError).use(logRequest);
  app.get("/orders/:id", () => {
    throw new RangeError("card-4242");
  });

  const response = await app.request("/orders/card-4242");

  expect(response.status).toBe(503);
  expect(await response.json()).toEqual({
    error: { code: "unavailable", message: "the gateway could not complete this; try again" },
  });
  expect(logged.mock.calls.map(([line]) => JSON.parse(line))).toEqual([
    {
      event: "request_failed",
      requestId: response.headers.get("Countersign-Request-Id"),
      method: "GET",
      route: "/orders/:id",
      status: 503,
      ms: expect.any(Number),
      error: { name: "RangeError" },
    },
  ]);
});
