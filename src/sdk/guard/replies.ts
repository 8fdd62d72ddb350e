/** Reads the gateway's replies. One that is not well formed throws, and so denies. */
import type { DenialCode, Obligation } from "../../core/protocol/decision.ts";
import { type CountersignError, unavailable } from "../../core/protocol/errors.ts";
import { isJsonObject, type Json, type JsonObject } from "../../core/protocol/json.ts";
import type {
  ApprovedBy,
  ApprovedCall,
  DeferredCall,
  OpenedRun,
  ResumedRunReply,
} from "../../core/protocol/runs.ts";

/** What the guard acts on in a `CallReply`. */
export type ParsedCallReply =
  | {
      status: "allowed";
      /** A gateway of 0.1.0 sends none. */
      callId: string | undefined;
      input: Json;
      obligations: Json[];
      approvals: ApprovedBy[] | undefined;
    }
  | { status: "deferred"; call: DeferredCall }
  | { status: "parked"; deadline: number; edited: Json | undefined }
  | { status: "denied"; code: DenialCode; reason: string };

export function readCallReply(body: Json | undefined): ParsedCallReply {
  const fields = fieldsOf(body);
  const { status, input, obligations, approvals, expiresAt, edited, code, reason } = fields;
  if (status === "allowed" && input !== undefined && Array.isArray(obligations)) {
    const listed = approvals === undefined ? undefined : listOf(approvals).map(readApproval);
    const callId = typeof fields.callId === "string" ? fields.callId : undefined;
    return { status, callId, input, obligations, approvals: listed };
  }
  if (status === "deferred") {
    return {
      status,
      call: textsOf(fields, ["callId", "authorizationId", "expiresAt", "resumeId"]),
    };
  }
  if (status === "parked" && typeof expiresAt === "string" && Date.parse(expiresAt) > 0) {
    const editedInput = isJsonObject(edited) ? edited.input : undefined;
    return { status, deadline: Date.parse(expiresAt), edited: editedInput };
  }
  if (status === "denied" && typeof code === "string" && typeof reason === "string") {
    // A newer gateway may have codes that this guard lacks. They deny all the same.
    return { status, code: code as DenialCode, reason };
  }
  throw malformed();
}

function readApproval(value: Json): ApprovedBy {
  const { principalId, roles } = fieldsOf(value);
  return { principalId: textOf(principalId), roles: listOf(roles).map(textOf) };
}

/** The obligations, if every one of them is a redaction that the guard can carry out. */
export function readRedactions(obligations: Json[]): Obligation[] | undefined {
  return obligations.every(isRedaction) ? obligations : undefined;
}

function isRedaction(value: Json): value is Extract<Obligation, { kind: "redact" }> {
  if (!isJsonObject(value) || value.kind !== "redact") return false;
  return Array.isArray(value.fields) && value.fields.every((field) => typeof field === "string");
}

export interface DiscoveredTools {
  listed: string[];
  undeclared: string[];
  unguarded: string[];
  /** Whose run it is. */
  context: JsonObject;
  /** The approved calls that it was opened for, and can still claim. */
  resume: ApprovedCall[];
}

export function readCatalog(body: Json | undefined): DiscoveredTools {
  const { tools, undeclared = [], unguarded = [], resume = [], context } = fieldsOf(body);
  return {
    listed: listOf(tools).map((tool) => textOf(fieldsOf(tool).name)),
    undeclared: listOf(undeclared).map(textOf),
    unguarded: listOf(unguarded).map(textOf),
    context: isJsonObject(context) ? context : {},
    resume: listOf(resume).map(readApprovedCall),
  };
}

export function readOpenedRun(body: Json | undefined): OpenedRun {
  return textsOf(body, ["runId", "runToken", "expiresAt"]);
}

export function readResumedRun(body: Json | undefined): ResumedRunReply {
  const { context, threadId, call } = fieldsOf(body);
  const names = textsOf(context, ["principalId", "tenantId", "conversationId"]);
  return {
    ...readOpenedRun(body),
    context: { ...names, roleIds: listOf(fieldsOf(context).roleIds).map(textOf) },
    threadId: textOf(threadId),
    call: readApprovedCall(call),
  };
}

function readApprovedCall(value: Json | undefined): ApprovedCall {
  const { input = null } = fieldsOf(value);
  return { ...textsOf(value, ["callId", "toolCallId", "tool"]), input };
}

function textsOf<Key extends string>(value: Json | undefined, keys: Key[]): Record<Key, string> {
  const fields = fieldsOf(value);
  return Object.fromEntries(keys.map((key) => [key, textOf(fields[key])])) as Record<Key, string>;
}

function fieldsOf(value: Json | undefined): JsonObject {
  if (!isJsonObject(value)) throw malformed();
  return value;
}

function listOf(value: Json | undefined): Json[] {
  if (!Array.isArray(value)) throw malformed();
  return value;
}

function textOf(value: Json | undefined): string {
  if (typeof value !== "string") throw malformed();
  return value;
}

function malformed(): CountersignError {
  return unavailable("the gateway's reply was not well formed; check COUNTERSIGN_URL");
}
