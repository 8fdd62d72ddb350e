import type { Backend } from "../policy/agent.ts";
import type { Dialect } from "./adapter.ts";
import { agUiDialect } from "./ag-ui.ts";
import { aiSdkDialect } from "./ai-sdk.ts";
import { framesDialect } from "./frames.ts";

export const DIALECTS: Record<Backend["protocol"], Dialect> = {
  "ai-sdk": aiSdkDialect,
  "ag-ui": agUiDialect,
  frames: framesDialect,
};
