import { type Finding, putSecret, settingFinding } from "../../../core/protocol/diagnostics.ts";
import { toErrorBody } from "../../../core/protocol/errors.ts";
import type { Env } from "../../settings/env.ts";
import { settingsOf } from "../../settings/settings.ts";

const SHORT_SECRET_LENGTH = 32;

export function checkSettings(env: Env): Finding[] {
  const check = "settings";
  try {
    const { adminToken, runTokenSecrets } = settingsOf(env);
    const secrets = { ADMIN_TOKEN: adminToken, RUN_TOKEN_SECRET: runTokenSecrets[0] };
    const warnings = Object.entries(secrets)
      .filter(([, secret]) => secret.length < SHORT_SECRET_LENGTH)
      .map(
        ([name]): Finding => ({
          check,
          status: "warning",
          message: `${name} is shorter than ${SHORT_SECRET_LENGTH} characters, and may be guessed`,
          repair: `make one with \`openssl rand -hex 32\`, and ${putSecret(name)}`,
        }),
      );
    return [{ check, status: "ok", message: "every binding and setting is valid" }, ...warnings];
  } catch (error) {
    const { details } = toErrorBody(error);
    if (!details) throw error;
    return details.map(settingFinding);
  }
}
