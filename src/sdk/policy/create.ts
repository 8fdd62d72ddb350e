import type { AuditEvent } from "../../core/audit/event.ts";
import { type Problem, readBundleWithoutWarnings } from "../../core/bundle/read.ts";
import { compileTenantPolicy, readTenantPolicy } from "../../core/bundle/tenant-policy.ts";
import { answerCan, answerScope } from "../../core/decisions/answer.ts";
import { type DecisionCaller, requireAgent } from "../../core/decisions/caller.ts";
import { compileBundle, policyOf, rolesOf } from "../../core/policy/compile.ts";
import type { AuthorizationPolicy, ExecutionContext } from "../../core/policy/port.ts";
import type { RuleIndex } from "../../core/policy/rules.ts";
import type { Bundle } from "../../core/policy/spec.ts";
import { visibleTools } from "../../core/policy/tools.ts";
import { canBody, scopeBody } from "../../core/protocol/decision-requests.ts";
import { CountersignError, misconfigured, unavailable } from "../../core/protocol/errors.ts";
import { type JsonObject, ownEntry } from "../../core/protocol/json.ts";
import { listProblems, parseWith } from "../../core/protocol/parse.ts";
import { copyAsJson, withOwnFilters } from "./copy.ts";
import { keepVisible, randomId, undecided } from "./request.ts";

export interface MembershipOption {
  roles: readonly string[];
  attributes?: JsonObject;
}

/** What `createPolicy` needs besides the bundle. */
export interface PolicyOptions {
  /** Awaited for each event before the answer is given. If it fails, nothing is allowed. */
  audit: (event: AuditEvent) => unknown;
  /** The agent that is acting. Default: the bundle's `defaultAgent`, or its only agent. */
  agent?: string;
  /** Each tenant's own restrictions, by tenant id. */
  tenantPolicies?: Record<string, PolicyDocument>;
  /** By tenant, then by principal. Their roles are added to the context's. */
  memberships?: Record<string, Record<string, MembershipOption>>;
  /** The clock, in milliseconds since the epoch. */
  now?: () => number;
  /** What decisions and events give as their version. Default: 1. */
  policyVersion?: number;
}

const SINK_FAILED = "the audit sink failed, so this decision could not be recorded";

/** Evaluates a bundle in this process. It never changes: for a new version, create a new policy. */
export function createPolicy(
  document: PolicyDocument,
  options: PolicyOptions,
): AuthorizationPolicy {
  if (typeof options?.audit !== "function") {
    const message = 'createPolicy needs the option "audit": a function that stores one event';
    throw misconfigured(message);
  }
  const { audit, tenantPolicies = {}, memberships, now = Date.now, policyVersion = 1 } = options;
  const source = loadBundle(document);
  const bundle = compileBundle(source);
  const restrictions = new Map(
    Object.entries(tenantPolicies).map(([tenantId, policy]) => [
      tenantId,
      loadTenantPolicy(tenantId, policy, source),
    ]),
  );
  const agent = options.agent ?? bundle.defaultAgent;
  if (agent !== undefined) requireAgent(policyOf(bundle, policyVersion), agent);

  function callerOf(given: ExecutionContext): DecisionCaller {
    const { tenantId, principalId, roleIds, attributes, claims, conversationId } =
      checkContext(given);
    const parts = {
      context: { tenantId, principalId, roleIds, attributes, claims, conversationId },
    };
    const copy = copyAsJson(parts).context;
    const membership = ownEntry(ownEntry(memberships, tenantId), principalId);
    const context = {
      ...copy,
      roleIds: rolesOf(bundle, [...copy.roleIds, ...(membership?.roles ?? [])]),
      attributes: { ...copy.attributes, ...membership?.attributes },
    };
    const policy = policyOf(bundle, policyVersion, restrictions.get(tenantId));
    return { policy, context, now: now(), randomId };
  }

  /** Gives what the sink threw, if it did. */
  async function record(events: AuditEvent[]): Promise<{ cause: unknown } | undefined> {
    try {
      for (const event of events) await audit(event);
      return undefined;
    } catch (cause) {
      return { cause };
    }
  }

  return {
    async can(context, action, resource, call = {}) {
      const { input, toolCallId } = call;
      const json = copyAsJson({ action, resource, input, toolCallId, agent });
      const request = parseWith(canBody, json, "the request");
      const { answer, events } = await answerCan(callerOf(context), request);
      return events.length > 0 && (await record(events))
        ? undecided(SINK_FAILED, policyVersion)
        : answer;
    },

    async filterTools(given, tools) {
      const { policy, context } = callerOf(given);
      return keepVisible(tools, agent, (name, names) => {
        const owner = bundle.agents.get(name);
        const visible = owner ? visibleTools(policy, context, owner, names) : [];
        return visible.map(({ listing }) => listing.name);
      });
    },

    async scope(context, resourceType, action) {
      const request = parseWith(scopeBody, { resourceType, action, agent }, "the request");
      const { answer, events } = answerScope(callerOf(context), request);
      const failure = await record(events);
      if (failure) throw unavailable(SINK_FAILED, failure);
      return withOwnFilters(answer);
    },
  };
}

/** Types do not stop a context built from a missing session, which would get the default roles. */
function checkContext(context: ExecutionContext): ExecutionContext {
  const isId = (id: unknown): boolean => typeof id === "string" && id !== "";
  if (isId(context?.principalId) && isId(context.tenantId) && Array.isArray(context.roleIds)) {
    return context;
  }
  const message = "the context needs a principalId, a tenantId and a list of roleIds";
  throw new CountersignError("invalid_input", message);
}

/** YAML or JSON text, or the object that it would parse to. */
export type PolicyDocument = string | object;

export function loadBundle(document: PolicyDocument): Bundle {
  const read = readBundleWithoutWarnings(textOf(document));
  if (read.ok) return read.bundle;
  throw invalid("the bundle", read.problems);
}

function loadTenantPolicy(tenantId: string, document: PolicyDocument, bundle: Bundle): RuleIndex {
  const read = readTenantPolicy(textOf(document), bundle);
  if (read.ok) return compileTenantPolicy(read.policy);
  throw invalid(`the policy of the tenant "${tenantId}"`, read.problems);
}

function textOf(document: PolicyDocument): string {
  return typeof document === "string" ? document : JSON.stringify(document);
}

function invalid(what: string, problems: Problem[]): CountersignError {
  const message = `${what} is invalid: ${listProblems(problems)}`;
  return new CountersignError("invalid_policy", message, problems);
}
