/** The stored form of runs, calls and attempts: JSON with a format version. */
import type { Call } from "../../core/approvals/call.ts";

/** Release 0.1.0 wrote no version. Its records are version 1. */
const FORMAT_VERSION = 2;

type CallV1 = Omit<Call, "state" | "callId"> & {
  state: { is: string; question?: object };
  questionSeq?: number;
  mcpRequest?: string;
};

export function encodeRecord(record: object): string {
  return JSON.stringify({ ...record, formatVersion: FORMAT_VERSION });
}

/** `upgrade` brings a record of version 1 up to date. It is stored anew when it next changes. */
export function decodeRecord<T>(json: string, upgrade?: (old: never) => T): T {
  const { formatVersion = 1, ...record } = JSON.parse(json);
  if (formatVersion > FORMAT_VERSION) {
    throw new Error(`a record has format ${formatVersion}, which this release cannot read`);
  }
  return formatVersion === 1 && upgrade ? upgrade(record as never) : record;
}

export function upgradeCall({ state, questionSeq, mcpRequest, ...call }: CallV1): Call {
  const { question: request, is, ...rest } = state;
  return {
    ...call,
    callId: `call_${call.runId}_${call.callSeq ?? 0}`,
    requestSeq: questionSeq,
    proxyKey: mcpRequest,
    state: { ...rest, is: is === "parked" ? "pending" : is, request } as Call["state"],
  };
}
