export type { DenialCode } from "../../core/protocol/decision.ts";
export {
  CountersignBaseError,
  CountersignError,
  NotResumableError,
} from "../../core/protocol/errors.ts";
export type { ApprovedCall, DeferredCall } from "../../core/protocol/runs.ts";
export { callIdOf } from "./adapter.ts";
export type { CallInfo, Facts, ToolCall } from "./execute.ts";
export type { OwnedRun, Run } from "./run.ts";
export {
  type AttachedRun,
  type AttachOptions,
  attach,
  type RelayedOptions,
  type ResumedRun,
  type ResumeOptions,
  relayed,
  resume,
} from "./run.ts";
export {
  CallDeferredError,
  CallDeniedError,
  type Edited,
  EditedCallError,
  isEdited,
  OutputWithheldError,
} from "./tool-io.ts";
