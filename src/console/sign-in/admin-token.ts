import type { CountersignError } from "../../core/protocol/errors.ts";
import { createApi } from "../api.ts";

/** Gives the token once the gateway has taken it. A whole line of a settings file will do. */
export async function checkAdminToken(pasted: string): Promise<string> {
  const token = pasted.trim().replace(/^ADMIN_TOKEN\s*=\s*(["']?)(.*)\1$/, "$2");
  const wrong = new Error("that is not this gateway's ADMIN_TOKEN");
  // No header can carry anything else, and fetch would fail as if the network had.
  if (!/^[ -\xff]+$/.test(token)) throw wrong;
  await createApi(token)
    .get("/v1/me")
    .catch((error: CountersignError) => {
      throw error.code === "unauthorized" ? wrong : error;
    });
  return token;
}
