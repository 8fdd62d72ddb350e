import type { Evaluation, EvaluationResult } from "../protocol/authzen.ts";
import { answerCan } from "./answer.ts";
import type { Asker, Audited } from "./asker.ts";

/** One AuthZEN evaluation. The subject and the tenant are the asker's, whatever `properties` say. */
export async function evaluate(
  subject: Asker,
  { action, resource: { type, id, properties } }: Evaluation,
): Promise<Audited<EvaluationResult>> {
  const resource = { type, id, tenantId: subject.context.tenantId, attributes: properties ?? {} };
  const { answer, events } = await answerCan(subject, { action: action.name, resource });
  const { obligations, policyVersion } = answer;
  if (!answer.allow) {
    const { code, reason, ruleId } = answer;
    const context = { code, reason, ruleId, policyVersion };
    return { answer: { decision: false, context }, events };
  }
  if (obligations.length === 0) return { answer: { decision: true }, events };
  // An enforcement point may ignore `context`, so it is never trusted to meet an obligation.
  return {
    answer: { decision: false, context: { obligations, policyVersion } },
    events: events.filter(({ kind }) => kind !== "allowed_write"),
  };
}
