import * as z from "zod";

/** The console sets these itself. Another value would undo PKCE or the check of `state`. */
const OWN_PARAMETERS = new Set([
  "client_id",
  "code_challenge",
  "code_challenge_method",
  "nonce",
  "redirect_uri",
  "response_mode",
  "response_type",
  "scope",
  "state",
]);

const textSchema = z.string().min(1, "must not be empty");

/** An issuer's `console`: the public client as which the console signs people in. */
export const consoleClientSchema = z.strictObject({
  clientId: textSchema,
  label: textSchema.optional(),
  scope: z
    .string()
    .refine((scope) => scope.split(" ").includes("openid"), 'must include "openid"')
    .default("openid"),
  parameters: z
    .record(z.string(), z.string())
    .superRefine((parameters, context) => {
      for (const name of Object.keys(parameters).filter((it) => OWN_PARAMETERS.has(it))) {
        context.addIssue({ code: "custom", path: [name], message: "is set by the console" });
      }
    })
    .default({}),
  token: z.enum(["access", "id"]).default("access"),
  tokenOrigin: z
    .string()
    .refine(isHttpsOrigin, "must be an origin, such as https://auth.example.com")
    .optional(),
});

function isHttpsOrigin(text: string): boolean {
  return /^https:\/\/[\w.:-]+$/.test(text) && URL.parse(text)?.origin === text;
}
