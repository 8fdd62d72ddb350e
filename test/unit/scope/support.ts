import { compileTenantPolicy, readTenantPolicy } from "../../../src/core/bundle/tenant-policy.ts";
import { compileBundle, policyOf } from "../../../src/core/policy/compile.ts";
import { bundleSchema } from "../../../src/core/policy/spec.ts";
import { problemsIn } from "../policy/fixtures.ts";
import { DOCUMENT, type World } from "./arbitraries.ts";

export const NOW = Date.UTC(2026, 0, 1);

type Rules = Pick<World, "reader" | "editor" | "ofBundle" | "ofTenant" | "ofAgent">;

/** Throws on rules that would be refused, but for unlike types, which a tenant may compare. */
export function publish({ reader, editor, ofBundle, ofTenant, ofAgent }: Rules) {
  const backend = { url: "https://backend.test/chat", protocol: "ai-sdk" };
  const bundle = bundleSchema.parse({
    version: 1,
    agents: { plain: { backend }, narrow: { backend, authorizationPolicyId: "narrow" } },
    resourceTypes: { document: DOCUMENT },
    roles: {
      reader: { permissions: reader },
      editor: { inherits: ["reader"], permissions: editor },
    },
    restrictions: ofBundle,
    policies: { narrow: { restrictions: ofAgent } },
  });
  const problems = problemsIn(bundle).filter(({ code }) => code !== "never_equal");
  if (problems.length > 0) throw new Error(JSON.stringify(problems));
  const tenant = readTenantPolicy(JSON.stringify({ restrictions: ofTenant }), bundle);
  if (!tenant.ok) throw new Error(JSON.stringify(tenant.problems));
  return policyOf(compileBundle(bundle), 1, compileTenantPolicy(tenant.policy));
}
