import * as z from "zod";

export type AllowedOrigins = "any" | string[];

/** Reads `ALLOWED_ORIGINS`, spelling each origin as a browser sends it. */
export const allowedOriginsSchema: z.ZodType<AllowedOrigins> = z
  .string()
  .default("")
  .transform((text, context) => {
    if (["", "*"].includes(text.trim())) return "any";
    const entries = text.split(",").filter((entry) => entry.trim() !== "");
    return entries.flatMap((entry, index) => {
      const origin = originOf(entry);
      if (origin) return [origin];
      const message = "must be an origin such as https://app.example.com, with no path or wildcard";
      context.addIssue({ code: "custom", path: [index], message });
      return [];
    });
  });

function originOf(entry: string): string | undefined {
  const url = URL.parse(entry.trim());
  if (!url?.host || /\*|%2A/.test(url.host)) return undefined;
  // Not `url.origin`, which is "null" for an app's own scheme, such as capacitor://localhost.
  const origin = `${url.protocol}//${url.host}`;
  return url.href === origin || url.href === `${origin}/` ? origin : undefined;
}
