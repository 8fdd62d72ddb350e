import type { DenialCode, Obligation } from "../../core/protocol/decision.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { isJsonObject, type Json, type JsonObject } from "../../core/protocol/json.ts";
import type { ApprovedBy, OpenedRun } from "../../core/protocol/runs.ts";

/** What the guard acts on in a `CallReply`. */
export type Verdict =
  | { status: "allowed"; input: Json; obligations: Json[]; approvals: ApprovedBy[] | undefined }
  | { status: "parked"; deadline: number; edited: Json | undefined }
  | { status: "denied"; code: DenialCode; reason: string };

export function readVerdict(body: Json | undefined): Verdict {
  const { status, input, obligations, approvals, expiresAt, edited, code, reason } = fieldsOf(body);
  if (status === "allowed" && input !== undefined && Array.isArray(obligations)) {
    const listed = approvals === undefined ? undefined : listOf(approvals).map(readApproval);
    return { status, input, obligations, approvals: listed };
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

export interface Discovery {
  listed: string[];
  undeclared: string[];
  unguarded: string[];
  /** Whose run it is. */
  context: JsonObject;
}

export function readCatalog(body: Json | undefined): Discovery {
  const { tools, undeclared = [], unguarded = [], context } = fieldsOf(body);
  return {
    listed: listOf(tools).map((tool) => textOf(fieldsOf(tool).name)),
    undeclared: listOf(undeclared).map(textOf),
    unguarded: listOf(unguarded).map(textOf),
    context: isJsonObject(context) ? context : {},
  };
}

export function readOpenedRun(body: Json | undefined): OpenedRun {
  const { runId, runToken, expiresAt } = fieldsOf(body);
  return { runId: textOf(runId), runToken: textOf(runToken), expiresAt: textOf(expiresAt) };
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
  return new CountersignError(
    "unavailable",
    "the gateway's reply was not well formed; check COUNTERSIGN_URL",
  );
}
