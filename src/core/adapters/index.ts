import type { Backend } from "../policy/agent.ts";
import type { StreamAdapter } from "./adapter.ts";
import { agUiAdapter } from "./ag-ui.ts";
import { aiSdkAdapter } from "./ai-sdk.ts";
import { framesAdapter } from "./frames.ts";

export const ADAPTERS: Record<Backend["protocol"], StreamAdapter> = {
  "ai-sdk": aiSdkAdapter,
  "ag-ui": agUiAdapter,
  frames: framesAdapter,
};
