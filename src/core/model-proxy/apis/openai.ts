/** What OpenAI's two APIs share. */
import { ERROR_STATUS, type ErrorBody } from "../../protocol/errors.ts";
import { type Json, type JsonObject, objectOf } from "../../protocol/json.ts";

/** The fields that are refused in a request without tools. */
export const TOOL_SETTINGS = ["tool_choice", "parallel_tool_calls"];

export function isJsonFormat(format: Json | undefined): boolean {
  const { type } = objectOf(format);
  return type === "json_object" || type === "json_schema";
}

export function errorOf({ code, message }: ErrorBody): JsonObject {
  const type = ERROR_STATUS[code] >= 500 ? "server_error" : "invalid_request_error";
  return { error: { message, type, param: null, code } };
}

/** A free-form call's input is `{input: <its text>}`. */
export const FREE_FORM_SCHEMA: JsonObject = {
  type: "object",
  properties: { input: { type: "string" } },
  required: ["input"],
};
