import { passLayer, snapshot, takePassage } from "./layer.ts";
import type { Visit } from "./trail.ts";
import type { DelegatingToolDeps, Layer, ProvidedTool, Stamp } from "./types.ts";

const layers = new WeakMap<ProvidedTool["execute"], Layer>();

/** The envelope's layer, if the tool is one. */
export function layerOf(tool: ProvidedTool): Layer | undefined {
  return layers.get(tool.execute);
}

export function envelop(tool: ProvidedTool, deps: DelegatingToolDeps, stamp: Stamp): ProvidedTool {
  const own: Layer = {
    ...deps,
    field: "DelegatingToolDeps.approvals",
    check: deps.approvals,
    stamp,
  };

  const execute: ProvidedTool["execute"] = async (input, execution) => {
    const outer = takePassage(execution, tool.name);
    const registry = outer?.visit.layer;
    const layer = {
      ...own,
      onMisconfiguration: registry?.onMisconfiguration ?? own.onMisconfiguration,
      audit: own.audit ?? registry?.audit,
    };
    const { context, toolCallId, signal } = execution;
    const visit: Visit = { layer, context, toolCallId, signal, tool: tool.name, policyVersion: 0 };
    return passLayer(visit, tool, await snapshot(visit, input)(), { outer });
  };
  layers.set(execute, own);
  return { ...tool, execute };
}
