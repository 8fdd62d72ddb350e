import type { Policy } from "./compile.ts";
import type { ExecutionContext } from "./port.ts";

/** What a decision needs: the rules and the principal, both as of `policy.version`. */
export interface PolicyContext {
  policy: Policy;
  context: ExecutionContext;
}
