import { formatPath } from "../../../core/bundle/document/problem.ts";
import type { Bundle } from "../../../core/policy/spec.ts";
import type { Finding } from "../../../core/protocol/diagnostics.ts";
import { sendRequest } from "../../outbound.ts";
import { type Endpoint, endpointsOf } from "./endpoints.ts";
import { PROBE_TIMEOUT_MS, probeEach } from "./probe.ts";

const check = "backends";

export function checkBackends(bundle: Bundle): Promise<Finding[]> {
  return probeEach(check, endpointsOf(bundle), checkEndpoint);
}

/** OPTIONS with no token, secret or body starts no turn. A refusal still proves a server. */
async function checkEndpoint({ path, url }: Endpoint, signal: AbortSignal): Promise<Finding> {
  // The host alone: a webhook's path or query is often its credential.
  const what = `${formatPath([...path, "url"])} (${new URL(url).host})`;
  const failed = (cause: string, repair: string): Finding => ({
    check,
    status: "failed",
    message: `${what} ${cause}`,
    repair,
  });

  const response = await sendRequest(url, { method: "OPTIONS", signal }).catch(() => undefined);
  if (!response) {
    return failed(
      signal.aborted ? `did not answer in ${PROBE_TIMEOUT_MS / 1000} s` : "could not be reached",
      "start the server, or correct the url and publish; a deployed Worker needs a public address",
    );
  }
  await response.body?.cancel();
  const { status } = response;
  if (status >= 300 && status < 400) {
    const cause = `answered ${status}, and redirects are not followed`;
    return failed(cause, "put the final address in the bundle, and publish");
  }
  // 501 only says that the server does not know OPTIONS.
  if (status >= 500 && status !== 501) {
    return failed(`answered ${status}`, "read the logs of that server, and of any proxy before it");
  }
  return { check, status: "ok", message: `${what} is reachable: OPTIONS got ${status}` };
}
