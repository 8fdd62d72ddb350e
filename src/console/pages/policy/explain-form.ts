import { type Json, parseJson } from "../../../core/protocol/json.ts";

type Target = { agent: string; tool: string } | { type: string };

/** The body of the explain route. A field that is blank or absent is left to its default. */
export function testCaseIn(form: FormData): object {
  const text = (name: string): string | undefined =>
    String(form.get(name) ?? "").trim() || undefined;
  const json = (name: string): Json | undefined => {
    const given = text(name);
    return given === undefined ? undefined : parseJson(given, `the text of the ${name}`);
  };
  const target = json("target") as Target;
  const time = text("now");

  return {
    principal: {
      id: text("principal"),
      roles: form.has("stored") ? undefined : form.getAll("role"),
      attributes: json("principal’s attributes"),
      claims: json("claims"),
    },
    call:
      "tool" in target
        ? { ...target, input: json("input") }
        : {
            action: text("action"),
            resource: { ...target, id: text("id"), attributes: json("resource’s attributes") },
          },
    facts: json("facts"),
    totals: json("totals"),
    history: json("history"),
    now: time && new Date(time).toISOString(),
  };
}
