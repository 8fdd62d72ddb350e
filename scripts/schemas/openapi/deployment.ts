import * as z from "zod";
import {
  DIAGNOSTICS_PATH,
  diagnosticResultSchema,
} from "../../../src/core/protocol/diagnostics.ts";
import type { Abilities, Me, SignInOption } from "../../../src/core/protocol/identity.ts";
import type { Operation } from "./operation.ts";
import { named, objectOf, record, text, texts } from "./parts.ts";

const yesOrNo = z.boolean();

const may = named(
  "Abilities",
  objectOf<Abilities>({
    readAudit: yesOrNo,
    readPolicy: yesOrNo,
    writePolicy: yesOrNo,
    evaluatePolicy: yesOrNo,
    readMembers: yesOrNo,
    writeMembers: yesOrNo,
  }),
);

const me: z.ZodType<Me> = z.union([
  z.object({ kind: z.literal("administrator"), firstTenant: text, may }),
  z.object({ kind: z.literal("user"), principalId: text, tenantId: text, roles: texts, may }),
]);

const signInOption = objectOf<SignInOption>({
  issuer: text,
  label: text,
  clientId: text,
  scope: text,
  parameters: z.record(text, text),
  token: z.enum(["access", "id"]),
});

export const DEPLOYMENT: Operation[] = [
  {
    route: "GET /health",
    id: "getHealth",
    summary: "Whether the settings are valid and the migrations applied",
    tokens: [],
    replies: { 200: ["They are.", z.object({ status: z.literal("ok") })] },
  },
  {
    route: `GET ${DIAGNOSTICS_PATH}`,
    id: "getDiagnostics",
    summary: "Run the checks of `countersign doctor`",
    tokens: ["admin"],
    replies: { 200: ["What they found.", z.object({ findings: z.array(diagnosticResultSchema) })] },
  },
  {
    route: "GET /openapi.json",
    id: "getOpenApi",
    summary: "This document",
    tokens: [],
    replies: { 200: ["OpenAPI 3.1.", record] },
  },
];

export const CONSOLE: Operation[] = [
  {
    route: "GET /v1/me",
    id: "getMe",
    summary: "Who the caller is, and what they may administer",
    tokens: ["user", "admin"],
    replies: { 200: ["For a page to offer. Each route decides afresh.", me] },
  },
  {
    route: "GET /v1/sign-in",
    id: "listSignInOptions",
    summary: "The issuers through which people can sign in to the console",
    tokens: [],
    replies: { 200: ["Nothing in it is a secret.", z.object({ issuers: z.array(signInOption) })] },
  },
  {
    route: "GET /console",
    id: "openConsole",
    summary: "Open the console",
    tokens: [],
    replies: { 308: "To /console/." },
  },
  {
    route: "GET /console/{file}",
    id: "getConsoleFile",
    summary: "The console's page, scripts and styles",
    tokens: [],
    replies: { 200: ["The file.", { mediaType: "*/*", schema: text }] },
  },
];
