export type { DenialCode } from "../../core/protocol/decision.ts";
export { CountersignBaseError, CountersignError } from "../../core/protocol/errors.ts";
export type { Facts, ToolCall } from "./execute.ts";
export type { OwnedRun, Run } from "./run.ts";
export {
  type AttachedRun,
  type AttachOptions,
  attach,
  type RelayedOptions,
  relayed,
} from "./run.ts";
export {
  CallDeniedError,
  type Edited,
  EditedCallError,
  isEdited,
  OutputWithheldError,
} from "./tool-io.ts";
