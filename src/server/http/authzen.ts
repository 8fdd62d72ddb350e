import { Hono } from "hono";
import { evaluationBody, evaluationsBody } from "../../core/protocol/decision-requests.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import type { JsonObject } from "../../core/protocol/json.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { checkWith, listProblems } from "../../core/protocol/parse.ts";
import { evaluateAll, type Item } from "../tenant/evaluations.ts";
import { type AppEnv, type Ctx, parseBody, readObject, userOf } from "./request.ts";

const EVALUATION = "/access/v1/evaluation";
const EVALUATIONS = "/access/v1/evaluations";
const METADATA = "/.well-known/authzen-configuration";
const REQUEST_ID = "X-Request-ID";

/** The decision that ends a batch early. */
const STOP_AT = { execute_all: undefined, deny_on_first_deny: false, permit_on_first_permit: true };

export const authzenRoutes = new Hono<AppEnv>();

for (const path of [EVALUATION, EVALUATIONS, METADATA]) {
  authzenRoutes.use(path, async (c, next) => {
    await next();
    c.header(REQUEST_ID, c.req.header(REQUEST_ID));
  });
}

authzenRoutes.get(METADATA, (c) => {
  const { origin } = new URL(c.req.url);
  return c.json({
    policy_decision_point: origin,
    access_evaluation_endpoint: origin + EVALUATION,
    access_evaluations_endpoint: origin + EVALUATIONS,
  });
});

authzenRoutes.post(EVALUATION, async (c) => answerOne(c, await userOf(c), await readObject(c)));

authzenRoutes.post(EVALUATIONS, async (c) => {
  const caller = await userOf(c);
  const body = await readObject(c);
  if (Array.isArray(body.evaluations) && body.evaluations.length > LIMITS.evaluations) {
    const message = `the batch has more than the limit of ${LIMITS.evaluations} evaluations`;
    throw new CountersignError("too_large", message);
  }
  const { evaluations, options, ...defaults } = parseBody(evaluationsBody, body);
  if (!evaluations?.length) return answerOne(c, caller, body);

  const items = evaluations.map((item) => readItem({ ...defaults, ...item }));
  const stopAt = STOP_AT[options?.evaluations_semantic ?? "execute_all"];
  return Response.json({ evaluations: await evaluateAll(c.env, caller, items, stopAt) });
});

/** A single evaluation reports its error as the request's, and a batch as the item's. */
async function answerOne(c: Ctx, caller: Identity, body: JsonObject): Promise<Response> {
  const evaluation = parseBody(evaluationBody, body);
  const [result] = await evaluateAll(c.env, caller, [evaluation]);
  if (result?.decision === false && "error" in result.context) {
    throw new CountersignError(result.context.error.code, result.context.error.message);
  }
  return Response.json(result);
}

function readItem(item: object): Item {
  const checked = checkWith(evaluationBody, item);
  if (checked.ok) return checked.value;
  const message = `the evaluation is invalid: ${listProblems(checked.problems)}`;
  return new CountersignError("invalid_input", message);
}
