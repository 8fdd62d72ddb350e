import * as z from "zod";
import { ownManifest } from "../../../src/cli/own-package.ts";
import { CONVERSION, type JsonSchema } from "../convert.ts";
import { ADMINISTRATION } from "./administration.ts";
import { AUDIT } from "./audit.ts";
import { CHANNELS } from "./channels.ts";
import { APPROVALS, CHAT } from "./chat.ts";
import { AUTHZEN, DECISIONS } from "./decisions.ts";
import { CONSOLE, DEPLOYMENT } from "./deployment.ts";
import { MODEL_PROXY } from "./model-proxy.ts";
import { type Content, type Operation, type Reply, TOKENS } from "./operation.ts";
import { components, errorReply } from "./parts.ts";
import { KEYS, PAUSES } from "./pauses-and-keys.ts";
import { MCP, RUNS } from "./runs.ts";

const BY_TAG = {
  Chat: CHAT,
  Approvals: APPROVALS,
  Channels: CHANNELS,
  Runs: RUNS,
  MCP,
  "Model proxy": MODEL_PROXY,
  Decisions: DECISIONS,
  AuthZEN: AUTHZEN,
  Administration: ADMINISTRATION,
  Pauses: PAUSES,
  Keys: KEYS,
  Audit: AUDIT,
  Deployment: DEPLOYMENT,
  Console: CONSOLE,
};

const ANY_TEXT = { type: "string" };

export function openApiDocument(): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const [tag, operations] of Object.entries(BY_TAG)) {
    for (const operation of operations) {
      const [method = "", path = ""] = operation.route.split(" ");
      paths[path] = { ...paths[path], [method.toLowerCase()]: describe(operation, tag) };
    }
  }
  const { schemas } = z.toJSONSchema(components, { ...CONVERSION, uri: pointerTo });
  return {
    openapi: "3.1.0",
    info: {
      title: "Countersign",
      summary: "An authorization layer for AI agents.",
      version: ownManifest().version,
      license: { name: "MIT", identifier: "MIT" },
    },
    servers: [{ url: "/" }],
    tags: Object.keys(BY_TAG).map((name) => ({ name })),
    paths,
    components: {
      securitySchemes: mapValues(TOKENS, (description) => ({
        type: "http",
        scheme: "bearer",
        description,
      })),
      responses: { Error: responseOf(["The status follows from `code`.", errorReply], "Error") },
      schemas: mapValues(schemas, ({ $schema: _, $id: __, ...schema }) => schema),
    },
  };
}

function describe(operation: Operation, tag: string): object {
  const { route, id, summary, tokens, query = [], headers = {}, body, replies, error } = operation;
  const parameters = [
    ...[...route.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({
      name,
      in: "path",
      required: true,
      schema: ANY_TEXT,
    })),
    ...query.flatMap(parametersOf),
    ...Object.entries(headers).map(([name, description]) => ({
      name,
      in: "header",
      description,
      schema: ANY_TEXT,
    })),
  ];
  const name = id.replace(/^./, (first) => first.toUpperCase());
  return {
    operationId: id,
    tags: [tag],
    summary,
    security: tokens.map((token) => ({ [token]: [] })),
    ...(parameters.length > 0 && { parameters }),
    ...(body && { requestBody: { required: true, content: contentOf(body, `${name}Request`) } }),
    responses: {
      ...mapValues(replies, (reply) => responseOf(reply, `${name}Reply`)),
      default: error ? responseOf(error, `${name}Error`) : { $ref: "#/components/responses/Error" },
    },
  };
}

function parametersOf(query: z.ZodType): object[] {
  const { properties = {}, required = [] } = z.toJSONSchema(query, CONVERSION);
  return Object.entries(properties).map(([name, property]) => {
    const { description, ...schema } = property as JsonSchema;
    return { name, in: "query", description, required: required.includes(name), schema };
  });
}

function responseOf(reply: Reply, name: string): object {
  if (typeof reply === "string") return { description: reply };
  return { description: reply[0], content: contentOf(reply[1], name) };
}

/** A schema with no name of its own becomes a component under `name`. */
function contentOf(content: Content, name: string): object {
  const { mediaType, schema } =
    "mediaType" in content ? content : { mediaType: "application/json", schema: content };
  // Registering a part that many schemas share, such as plain text, would rename it in them all.
  if (!["object", "union"].includes(schema.type) && !components.has(schema)) {
    const { $schema: _, ...inline } = z.toJSONSchema(schema, CONVERSION);
    return { [mediaType]: { schema: inline } };
  }
  const id = components.get(schema)?.id ?? name;
  components.add(schema, { id });
  return { [mediaType]: { schema: { $ref: pointerTo(id) } } };
}

function pointerTo(id: string): string {
  return `#/components/schemas/${id}`;
}

function mapValues<From, To>(
  record: Record<string, From>,
  map: (value: From) => To,
): Record<string, To> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, map(value)]));
}
