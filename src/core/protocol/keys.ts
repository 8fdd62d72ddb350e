/** What a key for programs begins with, and no JWT does. */
export const KEY_PREFIX = "csk_";

/** A key for programs, as it is listed. The key itself is shown once, and never stored. */
export interface ProgramKey {
  id: string;
  /** Whom the program acts for, and who answers its approval requests. */
  principalId: string;
  agent: string;
  createdAt: string;
  expiresAt?: string;
}
