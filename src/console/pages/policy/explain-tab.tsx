import { type ReactNode, type SubmitEvent, useState } from "react";
import useSWRMutation from "swr/mutation";
import type { BundleNames } from "../../../core/bundle/names.ts";
import { type Json, parseJson } from "../../../core/protocol/json.ts";
import type { Explanation } from "../../../tooling/explain/explanation.ts";
import { useSession } from "../../session.ts";
import { ErrorNotice } from "../../ui/notice.tsx";
import { useNames } from "./documents.ts";
import { ExplanationView } from "./explanation.tsx";
import { JsonField } from "./json-field.tsx";
import { Loaded } from "./loaded.tsx";

export function ExplainTab(): ReactNode {
  return <Loaded from={useNames()}>{(names) => <Explain names={names} />}</Loaded>;
}

function Explain({ names }: { names: BundleNames }): ReactNode {
  const { api, tenantPath } = useSession();
  const [isOutdated, setIsOutdated] = useState(false);
  const { data, error, trigger } = useSWRMutation(
    `${tenantPath}/policy/explain`,
    async (path, { arg: form }: { arg: FormData }) =>
      api.send<Explanation & { policyVersion: number; isMember?: boolean }>("POST", path, {
        body: testCaseIn(form),
      }),
    { throwOnError: false },
  );

  async function submit(event: SubmitEvent<HTMLFormElement>): Promise<void> {
    event.preventDefault();
    await trigger(new FormData(event.currentTarget));
    setIsOutdated(false);
  }

  return (
    <div className="explain">
      <form className="card stack" onSubmit={submit} onChange={() => setIsOutdated(true)}>
        <PrincipalFields roles={names.roles} />
        <CallFields names={names} />
        <ErrorNotice error={error} />
        <button type="submit" className="primary">
          Explain
        </button>
      </form>
      {data?.isMember === false && !error ? (
        <div className="empty" role="status">
          <h2>No such member</h2>
          <p>Check the id. If their roles come from their token, choose those roles instead.</p>
        </div>
      ) : data && !error ? (
        <ExplanationView explanation={data} isOutdated={isOutdated} />
      ) : (
        <div className="empty">
          <h2>Why does somebody get a decision?</h2>
          <p>
            Describe a request to see it decided rule by rule. Nothing runs, and nobody is asked.
          </p>
        </div>
      )}
    </div>
  );
}

function PrincipalFields({ roles }: Pick<BundleNames, "roles">): ReactNode {
  const { me } = useSession();
  const [isNamed, setIsNamed] = useState(false);
  // Until the person chooses, somebody who is named has their real roles.
  const [chosen, setChosen] = useState<boolean>();
  const isStored = chosen ?? (isNamed && me.may.readMembers);
  return (
    <>
      <label className="field">
        Principal
        <input
          name="principal"
          placeholder="somebody"
          required={isStored}
          autoCapitalize="none"
          onChange={(it) => setIsNamed(it.target.value.trim() !== "")}
        />
      </label>
      <fieldset className="role-choices">
        <legend>Roles</legend>
        {roles.map(({ name, isDefault }) => (
          <label key={name}>
            <input
              type="checkbox"
              name="role"
              value={name}
              defaultChecked={isDefault}
              disabled={isDefault || isStored}
              onChange={() => setChosen(false)}
            />
            {name}
          </label>
        ))}
        {me.may.readMembers && (
          <label>
            <input
              type="checkbox"
              name="stored"
              checked={isStored}
              onChange={(it) => setChosen(it.target.checked)}
            />
            Use their membership instead
          </label>
        )}
      </fieldset>
    </>
  );
}

function CallFields({ names: { agents, resourceTypes } }: { names: BundleNames }): ReactNode {
  const groups = [
    ...agents.map(({ name: agent, tools }) => ({
      label: `A tool of ${agent}`,
      options: tools.map(({ name }) => ({ name, value: JSON.stringify({ agent, tool: name }) })),
    })),
    {
      label: "An action on a resource",
      options: resourceTypes
        .filter(({ name }) => name !== "tool")
        .map(({ name }) => ({ name, value: JSON.stringify({ type: name }) })),
    },
  ];
  const [target, setTarget] = useState(groups.flatMap(({ options }) => options)[0]?.value ?? "{}");
  const type = resourceTypes.find(({ name }) => name === JSON.parse(target).type);

  return (
    <>
      <label className="field">
        Request
        <select name="target" value={target} onChange={(event) => setTarget(event.target.value)}>
          {groups.map(({ label, options }) => (
            <optgroup key={label} label={label}>
              {options.map(({ name, value }) => (
                <option key={value} value={value}>
                  {name}
                </option>
              ))}
            </optgroup>
          ))}
        </select>
      </label>
      {type ? (
        <>
          <label className="field">
            Action
            <input
              key={type.name}
              name="action"
              defaultValue={type.actions?.[0] ?? "read"}
              required
            />
          </label>
          <label className="field">
            {type.name === "conversation" ? "Agent" : "Resource’s id"}
            <input name="id" autoCapitalize="none" />
          </label>
          <JsonField name="resource’s attributes" label="Resource’s attributes" example="{}" />
        </>
      ) : (
        <JsonField name="input" label="Input, as JSON" example="{}" />
      )}
      <details>
        <summary>What else conditions read</summary>
        <div className="stack">
          <JsonField name="principal’s attributes" label="Principal’s attributes" example="{}" />
          <JsonField name="claims" label="Claims" example="{}" />
          {!type && (
            <>
              <JsonField name="facts" label="Facts" example="{}" />
              <JsonField
                name="results"
                label="Earlier results"
                example='[{"tool": "lookup_order", "input": {}, "output": {}}]'
                hint="Oldest first. The facts that a tool declares are taken from them."
              />
              <JsonField name="totals" label="Totals" example="{}" hint="Each is 0 unless given." />
              <JsonField
                name="history"
                label="History"
                example='{"untrusted": false, "tools": []}'
              />
            </>
          )}
          <label className="field">
            Time, if not now
            <input name="now" type="datetime-local" />
          </label>
        </div>
      </details>
    </>
  );
}

type Target = { agent: string; tool: string } | { type: string };

/** The body of the explain route. A field that is blank or absent is left to its default. */
function testCaseIn(form: FormData): object {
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
    results: json("results"),
    totals: json("totals"),
    history: json("history"),
    now: time && new Date(time).toISOString(),
  };
}
