import { newCallId } from "../../core/approvals/call.ts";
import type { ExecutionContext, ToolDescriptor } from "../../core/policy/port.ts";
import { misconfigured } from "../../core/protocol/errors.ts";
import { clockAt } from "../policy/request.ts";
import { type LayerCall, orUnavailable, refuse } from "./audit.ts";
import { runInLayer, snapshot, takeHandoff } from "./layer.ts";
import type {
  DelegatingToolDeps,
  Layer,
  ProvidedTool,
  ToolProvider,
  ToolRegistryConfig,
} from "./types.ts";

/** One call for `ToolRegistry.execute`. */
export interface RegistryCall {
  /** The tool's name. */
  tool: string;
  /** The model's id for the call. */
  toolCallId: string;
  /** Its JSON form is what is decided, approved and executed. */
  input: unknown;
  /** Aborting it denies a call that has not started. */
  signal?: AbortSignal | undefined;
}

/** A host's tools, behind a policy. */
export interface ToolRegistry {
  /** What this context may see. A descriptor has no `execute`: every call goes through the registry. */
  listTools(context: ExecutionContext): Promise<ToolDescriptor[]>;
  /** Resolves to the tool's redacted output. Throws `CallDeniedError` if the tool did not run. */
  execute(context: ExecutionContext, call: RegistryCall): Promise<unknown>;
}

type ServedTools = { tools: Map<string, ProvidedTool>; clash?: string };

/** Lists and executes the providers' tools under a policy, for a host that runs tools itself. */
export function createToolRegistry(config: ToolRegistryConfig): ToolRegistry {
  const { policy, agent, providers } = config;
  const layer: Layer = {
    ...config,
    field: "ToolRegistryConfig.approval",
    check: config.approval,
  };

  function visible(context: ExecutionContext, tools: ProvidedTool[]): Promise<ToolDescriptor[]> {
    const described = tools.map(({ name, effect, description, category, inputSchema }) => {
      return { name, agent, effect, description, category, inputSchema };
    });
    return policy.filterTools(context, described);
  }

  async function findDiscoverable(call: LayerCall): Promise<ProvidedTool> {
    const { context, tool: name } = call;
    const { tools, clash } = await orUnavailable(call, "a tool provider", () =>
      gather(providers, context),
    );
    if (clash) throw await refuse(call, { code: "capability_unavailable", reason: clash });
    const tool = tools.get(name);
    const shown = tool && (await orUnavailable(call, "the policy", () => visible(context, [tool])));
    if (tool && shown?.length) return tool;
    // One wording for hidden and unknown tools, so that a refusal does not tell which exist.
    const reason = `the tool "${name}" is not in this caller's catalog, so it cannot be called`;
    throw await refuse(call, { code: "not_discovered", reason });
  }

  return {
    async listTools(context) {
      const { tools, clash } = await gather(providers, context);
      if (clash) throw misconfigured(clash);
      return visible(context, [...tools.values()]);
    },

    async execute(context, { tool: name, toolCallId, input, signal }) {
      const call: LayerCall = {
        layer,
        context,
        tool: name,
        toolCallId,
        signal,
        callId: newCallId(clockAt(Date.now())),
        policyVersion: 0,
      };
      const submitted = snapshot(call, input);
      const tool = await findDiscoverable(call);
      return runInLayer(call, tool, await submitted(), { inner: layerOf(tool) });
    },
  };
}

/** A name that is served twice is a clash: an imported tool must never stand in for a local one. */
async function gather(
  providers: readonly ToolProvider[],
  context: ExecutionContext,
): Promise<ServedTools> {
  const served = await Promise.all(
    providers.map(async (provider, index) => {
      const source = provider.name ?? `providers[${index}]`;
      return (await provider.listTools(context)).map((tool) => ({ tool, source }));
    }),
  );
  const tools = new Map<string, ProvidedTool>();
  const sources = new Map<string, string>();
  for (const { tool, source } of served.flat()) {
    const first = sources.get(tool.name);
    if (first !== undefined) {
      const clash = `the tool "${tool.name}" is served by both ${first} and ${source}; rename one in ToolRegistryConfig.providers`;
      return { tools, clash };
    }
    tools.set(tool.name, tool);
    sources.set(tool.name, source);
  }
  return { tools };
}

const layers = new WeakMap<ProvidedTool["execute"], Layer>();

/** The envelope's layer, if the tool is one. */
function layerOf(tool: ProvidedTool): Layer | undefined {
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
