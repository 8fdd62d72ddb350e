import { Validator } from "@cfworker/json-schema";
import { expect } from "vitest";
import { parse } from "yaml";
import type { Gateway } from "./gateway.ts";
import type { RequestOptions, Unchecked } from "./request.ts";

/** Calls a gateway by `operationId` alone, and holds each request and reply against the document. */
export function clientOf(gateway: Gateway, document: Unchecked) {
  const operations = new Map<string, Unchecked>();
  for (const [path, methods] of Object.entries<object>(document.paths)) {
    for (const [method, operation] of Object.entries(methods)) {
      operations.set(operation.operationId, { ...operation, method: method.toUpperCase(), path });
    }
  }
  // The document leaves room for new fields. Here, one that it does not list is a fault.
  const components = JSON.parse(JSON.stringify(document.components), (_key, value) =>
    value?.type === "object" && value.properties
      ? { additionalProperties: false, ...value }
      : value,
  );
  const succeeded = new Set<string>();

  function expectFit(schema: object, value: unknown): void {
    const { errors } = new Validator({ ...schema, components }, "2020-12").validate(value);
    expect(errors, JSON.stringify(value)).toEqual([]);
  }

  async function call(id: string, given: Record<string, unknown>, options: RequestOptions) {
    const { method, path, parameters = [], requestBody, responses } = operations.get(id);
    const query = new URLSearchParams();
    for (const { name, schema, in: place } of parameters) {
      if (place !== "query" || given[name] === undefined) continue;
      expectFit(schema, given[name]);
      query.set(name, String(given[name]));
    }
    const filled = path.replace(/\{(\w+)\}/g, (_all, name) => given[name]);
    const reply = await gateway.request(method, `${filled}?${query}`, options);

    const isListed = reply.status in responses;
    if (isListed && requestBody) {
      expectFit(Object.values<Unchecked>(requestBody.content)[0].schema, options.body);
    }
    const response = responses[reply.status] ?? responses.default;
    const { content } = response.$ref ? components.responses.Error : response;
    const type = reply.headers.get("Content-Type")?.split(";")[0] ?? "";
    if (content) {
      const { schema } = content[type] ?? content["*/*"];
      for (const value of valuesIn(type, reply.body)) expectFit(schema, value);
    } else {
      expect(reply.body).toBe("");
    }
    if (isListed) succeeded.add(id);
    return { ...reply, isListed };
  }

  return { operations, succeeded, call, expectFit };
}

function valuesIn(type: string, body: Unchecked): unknown[] {
  if (type === "application/yaml") return [parse(body)];
  if (type !== "text/event-stream") return [body];
  const events = [...body.matchAll(/^data: (.*)$/gm)].map(([, data]) => JSON.parse(data));
  expect(events).not.toEqual([]);
  return events;
}
