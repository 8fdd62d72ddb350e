/** The bundle, a tenant's policy and a membership are read and changed in the same way. */
import { useState } from "react";
import useSWR, { type SWRResponse, useSWRConfig } from "swr";
import type { BundleNames } from "../../../core/bundle/names.ts";
import { CountersignError, unavailable } from "../../../core/protocol/errors.ts";
import type { Api } from "../../api.ts";
import { useApi, useSession } from "../../session.ts";

export interface VersionSummary {
  version: number;
  authorId: string | null;
  at: string;
  removed: boolean;
}

/** A document as one change left it. One that was removed or never written has the text "". */
export interface DocumentVersion {
  version: number;
  text: string;
}

export function useDocument(path: string): SWRResponse<DocumentVersion, CountersignError> {
  const { api } = useSession();
  return useSWR(["document", path], () => readCurrent(api, path));
}

async function readCurrent(api: Api, path: string): Promise<DocumentVersion> {
  const { versions } = await api.get<{ versions: VersionSummary[] }>(`${path}/versions?limit=1`);
  return { version: versions[0]?.version ?? 0, text: await readText(api, path, versions[0]) };
}

/** With the line ends of a text box, and a membership's JSON spread over lines for a diff. */
export async function readText(api: Api, path: string, entry?: VersionSummary): Promise<string> {
  if (!entry || entry.removed) return "";
  const response = await api.request("GET", `${path}/versions/${entry.version}`);
  return response.headers.get("Content-Type")?.startsWith("application/json")
    ? `${JSON.stringify(await response.json(), null, 2)}\n`
    : (await response.text()).replace(/\r\n?/g, "\n");
}

export interface DocumentWriter {
  /** Gives the new version. Nothing is stored if the document has changed since `over`. */
  send(
    method: string,
    path: string,
    over: DocumentVersion,
    body?: unknown,
  ): Promise<number | undefined>;
  isSending: boolean;
  error?: CountersignError;
  dismiss(): void;
}

/** Replaces the gateway's message, which is about the If-Match header. */
const CONFLICT = new CountersignError(
  "conflict",
  "Somebody made a newer version meanwhile, so nothing was changed. Look at theirs first.",
);

function explain(error: CountersignError): CountersignError {
  if (error.code === "conflict" && error.message.startsWith("If-Match")) return CONFLICT;
  if (error.code !== "unavailable") return error;
  const message = `Could not confirm the change: ${error.message}. If it was made, the history will list it.`;
  return unavailable(message);
}

export function useChange(): DocumentWriter {
  const { api } = useSession();
  const { mutate } = useSWRConfig();
  const [state, setState] = useState<Pick<DocumentWriter, "isSending" | "error">>({
    isSending: false,
  });

  const send: DocumentWriter["send"] = async (method, path, over, body) => {
    if (state.isSending) return undefined;
    setState({ isSending: true });
    const headers = { "If-Match": `"${over.version}"` };
    const reply: { policyVersion?: number; error?: CountersignError } = await api
      .send<{ policyVersion: number }>(method, path, { headers, body })
      .catch((error) => ({ error: explain(error) }));
    // After a failure too: a conflict means that there is something new to show.
    await mutate(() => true);
    setState({ isSending: false, error: reply.error });
    return reply.policyVersion;
  };

  return { ...state, send, dismiss: () => setState({ isSending: state.isSending }) };
}

/** Requested only if the user may read the policy, since a refusal would go into the audit log. */
export function useNames(): SWRResponse<BundleNames & { policyVersion: number }, CountersignError> {
  const { me, tenantPath } = useSession();
  return useApi(me.may.readPolicy ? `${tenantPath}/policy/names` : null);
}
