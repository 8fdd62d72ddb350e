import type { Progress, ServerContext } from "@modelcontextprotocol/server";

/** One call's progress: first our waiting, then the tool's work. MCP requires that it only rises. */
export class ProgressReport {
  readonly #request: ServerContext["mcpReq"];
  #waits = 0;

  constructor(request: ServerContext["mcpReq"]) {
    this.#request = request;
  }

  waiting(expiresAt: string): void {
    const message = `waiting for a person to authorize this call, until ${expiresAt}`;
    this.#send({ progress: this.#waits++, message });
  }

  /** A message is prose, so under a redaction only the numbers pass. */
  working({ progress, total, message }: Progress, isRedacted: boolean): void {
    this.#send({
      progress: progress + this.#waits,
      total: total === undefined ? undefined : total + this.#waits,
      message: isRedacted ? undefined : message,
    });
  }

  #send(progress: Progress): void {
    const progressToken = this.#request._meta?.progressToken;
    if (progressToken === undefined) return;
    const params = { ...progress, progressToken };
    // It fails only if the client has left, which the call learns by its signal.
    this.#request.notify({ method: "notifications/progress", params }).catch(() => {});
  }
}
