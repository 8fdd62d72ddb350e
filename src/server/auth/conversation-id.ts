import { digestOf } from "../../core/protocol/tool-input.ts";

export interface ConversationKey {
  tenantId: string;
  principalId: string;
  agent: string;
  threadId: string;
}

/** Names a conversation's Durable Object. Stored conversations depend on it, so it never changes. */
export function conversationIdOf(key: ConversationKey): Promise<string> {
  return digestOf([key.tenantId, key.principalId, key.agent, key.threadId]);
}
