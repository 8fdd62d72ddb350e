export { CountersignBaseError, CountersignError } from "../../core/protocol/errors.ts";
export type { ServerFrame } from "../../core/protocol/frames.ts";
export { openConversation } from "./conversation.ts";
export {
  type ChatTransportOptions,
  type CountersignTransport,
  createChatTransport,
} from "./transport.ts";
export type {
  Answer,
  CallPart,
  Conversation,
  ConversationOptions,
  ConversationSnapshot,
  OutgoingAnswer,
  OutgoingMessage,
  PendingQuestion,
  TextPart,
  Turn,
  Verdict,
} from "./types.ts";
export type { ApprovalDescriptor } from "./ui-calls.ts";
