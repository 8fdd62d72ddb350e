import type { Backend } from "../policy/agent.ts";
import type { StreamAdapter } from "./adapter.ts";
import { agUiDialect } from "./ag-ui.ts";
import { aiSdkDialect } from "./ai-sdk.ts";
import { framesDialect } from "./frames.ts";

export const ADAPTERS: Record<Backend["protocol"], StreamAdapter> = {
  "ai-sdk": aiSdkDialect,
  "ag-ui": agUiDialect,
  frames: framesDialect,
};
