import { newCallId } from "../../core/approvals/call.ts";
import { clockAt } from "../clock.ts";
import type { LayerCall } from "./audit.ts";
import { runInLayer, snapshot, takeHandoff } from "./layer.ts";
import type { DelegatingToolDeps, Layer, ProvidedTool } from "./types.ts";

const layers = new WeakMap<ProvidedTool["execute"], Layer>();

/** The envelope's layer, if the tool is one. */
export function layerOf(tool: ProvidedTool): Layer | undefined {
  return layers.get(tool.execute);
}

/** Puts a tool in an envelope that enforces the policy itself, with or without a registry. */
export function delegatingTool(tool: ProvidedTool, deps: DelegatingToolDeps): ProvidedTool {
  const own: Layer = {
    ...deps,
    field: "DelegatingToolDeps.approvals",
    check: deps.approvals,
  };

  const execute: ProvidedTool["execute"] = async (input, execution) => {
    const outer = takeHandoff(execution, tool.name);
    const registry = outer?.call.layer;
    const layer = {
      ...own,
      onMisconfiguration: registry?.onMisconfiguration ?? own.onMisconfiguration,
      audit: own.audit ?? registry?.audit,
    };
    const { context, toolCallId, signal } = execution;
    const call: LayerCall = {
      layer,
      context,
      toolCallId,
      signal,
      tool: tool.name,
      callId: newCallId(clockAt(Date.now())),
      policyVersion: 0,
    };
    return runInLayer(call, tool, await snapshot(call, input)(), { outer });
  };
  layers.set(execute, own);
  return { ...tool, execute };
}
