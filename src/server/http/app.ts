import { Hono } from "hono";
import { diagnosticsRoutes } from "./admin/diagnostics.ts";
import { adminRoutes } from "./admin/index.ts";
import { approvalRoutes } from "./approvals.ts";
import { authzenRoutes } from "./authzen.ts";
import { releaseBody } from "./body.ts";
import { chatRoutes } from "./chat.ts";
import { consoleRoutes } from "./console.ts";
import type { AppEnv } from "./context.ts";
import { checkOrigin } from "./cors.ts";
import { decisionRoutes } from "./decisions.ts";
import { answerError, answerNotFound } from "./errors.ts";
import { healthRoutes, requireReady } from "./health.ts";
import { mcpRoutes } from "./mcp.ts";
import { meRoutes } from "./me.ts";
import { openApiRoutes } from "./openapi.ts";
import { logRequest } from "./request-log.ts";
import { runRoutes } from "./runs.ts";

export const app = new Hono<AppEnv>();

app.onError(answerError);
app.notFound(answerNotFound);
app.use(logRequest, checkOrigin, releaseBody);
app.route("/", diagnosticsRoutes);
app.route("/", consoleRoutes);
app.route("/", openApiRoutes);
app.use(requireReady);

app.route("/", healthRoutes);
app.route("/", meRoutes);
app.route("/", chatRoutes);
app.route("/", runRoutes);
app.route("/", mcpRoutes);
app.route("/", approvalRoutes);
app.route("/", decisionRoutes);
app.route("/", authzenRoutes);
app.route("/", adminRoutes);
