import { type ReactNode, useState } from "react";
import { escapeHidden } from "../../../core/protocol/hidden-characters.ts";
import { type Json, parseJson } from "../../../core/protocol/json.ts";
import type { Membership, TemporaryRole } from "../../../core/protocol/membership.ts";
import { hrefOf } from "../../route.ts";
import { useSession } from "../../session.ts";
import { ExactText } from "../../ui/exact-text.tsx";
import { ErrorNotice } from "../../ui/notice.tsx";
import { type DocumentVersion, useChange, useDocument, useNames } from "./documents.ts";
import { EditConflict, mergeTexts } from "./edit-conflict.tsx";
import { History } from "./history.tsx";
import { JsonField } from "./json-field.tsx";
import { Loaded } from "./loaded.tsx";
import { mergeTemporaryRoles, TemporaryRoles } from "./temporary-roles.tsx";

/** The fields that only the administrator sets. They are edited as JSON text. */
const JSON_FIELDS = {
  attributes: {
    label: "Attributes",
    hint: "Conditions read them as principal.attributes. Only the administrator sets them.",
    example: '{"region": "eu"}',
  },
  identities: {
    label: "Identities",
    hint: "Their user id in each channel. Only the administrator, or they themselves, can link one.",
    example: '{"slack": "U012AB3CDE"}',
  },
};
type JsonFieldName = keyof typeof JSON_FIELDS;
const JSON_FIELD_NAMES = Object.keys(JSON_FIELDS) as JsonFieldName[];

/** Only what the person changed, so that it can be laid over somebody else's change. */
interface MemberDraft {
  base: DocumentVersion;
  ticks: Map<string, boolean>;
  temporaryRoles?: TemporaryRole[];
  texts: Partial<Record<JsonFieldName, string>>;
}

export function MemberView({ principalId }: { principalId: string }): ReactNode {
  const { me, tenantPath } = useSession();
  const path = `${tenantPath}/members/${encodeURIComponent(principalId)}`;
  const isSelf = me.kind === "user" && me.principalId === principalId;
  const mayEdit = me.may.writeMembers && !isSelf;
  return (
    <>
      <header>
        <a href={hrefOf(["policy", "members"])}>All members</a>
        <h2>
          <ExactText text={principalId} />
        </h2>
        {isSelf && <p className="muted">Nobody may change their own membership.</p>}
      </header>
      <Loaded from={useDocument(path)}>
        {(current) => (
          <>
            <MemberForm path={path} current={current} mayEdit={mayEdit} />
            <History path={path} current={current} mayRestore={mayEdit} />
          </>
        )}
      </Loaded>
    </>
  );
}

function membershipIn({ text }: DocumentVersion): Membership {
  return text ? JSON.parse(text) : { roles: [] };
}

function textIn(document: DocumentVersion, name: JsonFieldName): string {
  const value = membershipIn(document)[name];
  return value ? escapeHidden(JSON.stringify(value, null, 2)) : "";
}

function MemberForm(props: {
  path: string;
  current: DocumentVersion;
  mayEdit: boolean;
}): ReactNode {
  const { path, current, mayEdit } = props;
  const { me } = useSession();
  const isAdministrator = me.kind === "administrator";
  const roleList = useNames().data?.roles;
  const declared = roleList?.map(({ name }) => name);
  const [pending, setEdit] = useState<MemberDraft>();
  const [done, setDone] = useState("");
  const [mistake, setMistake] = useState<Error>();
  const [isAsking, setAsking] = useState(false);
  const change = useChange();

  const edit: MemberDraft = pending ?? { base: current, ticks: new Map(), texts: {} };
  const stored = membershipIn(edit.base);
  const textOf = (name: JsonFieldName): string => edit.texts[name] ?? textIn(edit.base, name);
  const holds = (role: string): boolean => edit.ticks.get(role) ?? stored.roles.includes(role);
  const offered = [
    ...new Set([...(declared ?? (isAdministrator ? [] : me.roles)), ...stored.roles]),
  ];
  const grantable = offered.filter(
    (role) => mayEdit && (isAdministrator || me.roles.includes(role)),
  );
  const hasConflict = edit.base.version !== current.version && !change.isSending;
  const isUnconfirmed = change.error?.code === "unavailable";
  const canSave = !hasConflict && (pending !== undefined || !current.text);

  async function send(method: string, what: string, body?: object): Promise<void> {
    const version = await change.send(method, path, edit.base, body);
    if (version === undefined) return;
    setEdit(undefined);
    setAsking(false);
    setDone(`${what} in version ${version}.`);
  }

  function save(): void {
    if (!canSave) return;
    setMistake(undefined);
    try {
      const roles = [...new Set([...stored.roles, ...edit.ticks.keys()])].filter(holds);
      const parse = (name: JsonFieldName): Json | undefined =>
        textOf(name).trim() ? parseJson(textOf(name), `the text of the ${name}`) : undefined;
      // What is not sent stays, except that the administrator always replaces the attributes.
      void send("PUT", "Saved", {
        roles,
        attributes: isAdministrator ? parse("attributes") : undefined,
        temporaryRoles: edit.temporaryRoles,
        identities: edit.texts.identities === undefined ? undefined : (parse("identities") ?? {}),
      });
    } catch (error) {
      setMistake(error as Error);
    }
  }

  function merge(): void {
    change.dismiss();
    const merged = JSON_FIELD_NAMES.filter((name) => name in edit.texts).map((name) => [
      name,
      mergeTexts(textIn(edit.base, name), textOf(name), textIn(current, name)),
    ]);
    const [before = [], mine, theirs = []] = [stored, edit, membershipIn(current)].map(
      ({ temporaryRoles }) => temporaryRoles,
    );
    const temporaryRoles = mine && mergeTemporaryRoles(before, mine, theirs);
    setEdit({
      base: current,
      ticks: edit.ticks,
      temporaryRoles,
      texts: Object.fromEntries(merged),
    });
  }

  return (
    <div className="card stack">
      {!current.text && <p>This principal has no membership.</p>}
      <fieldset className="role-choices" disabled={!mayEdit}>
        <legend>Roles</legend>
        {offered.map((role) => (
          <label key={role}>
            <input
              type="checkbox"
              checked={holds(role)}
              disabled={!grantable.includes(role)}
              onChange={({ target }) =>
                setEdit({ ...edit, ticks: new Map(edit.ticks).set(role, target.checked) })
              }
            />
            <ExactText text={role} />
            {roleList?.some(({ name, isDefault }) => isDefault && name === role) && (
              <span className="muted">(everybody has it)</span>
            )}
            {declared?.includes(role) === false && (
              <span className="muted">(not in the bundle)</span>
            )}
          </label>
        ))}
        {offered.length === 0 && <p className="muted">The bundle has no roles to give.</p>}
      </fieldset>
      {mayEdit && !isAdministrator && (
        <p className="muted">You can give and take only the roles that you hold.</p>
      )}
      <TemporaryRoles
        value={edit.temporaryRoles ?? stored.temporaryRoles ?? []}
        grantable={grantable}
        onChange={(temporaryRoles) => setEdit({ ...edit, temporaryRoles })}
      />
      {JSON_FIELD_NAMES.filter((name) => isAdministrator || textOf(name)).map((name) => (
        <JsonField
          key={name}
          {...JSON_FIELDS[name]}
          value={textOf(name)}
          readOnly={!isAdministrator}
          onChange={({ target }) =>
            setEdit({ ...edit, texts: { ...edit.texts, [name]: target.value } })
          }
        />
      ))}
      {hasConflict ? (
        <EditConflict base={edit.base} current={current} onMerge={merge} />
      ) : (
        <ErrorNotice error={mistake ?? change.error} />
      )}
      {mayEdit && (
        <div className="row">
          <button type="button" className="primary" aria-disabled={!canSave} onClick={save}>
            {current.text ? "Save" : "Add member"}
          </button>
          {current.text && (
            <button type="button" aria-expanded={isAsking} onClick={() => setAsking(!isAsking)}>
              {isAsking ? "Keep them" : "Remove member…"}
            </button>
          )}
          <p role="status" className="muted">
            {isUnconfirmed ? "Not confirmed." : pending ? "Not saved yet." : done}
          </p>
        </div>
      )}
      {isAsking && current.text && (
        <div className="notice bad">
          <p>They lose these roles at once. The history can restore them.</p>
          <button type="button" className="danger" onClick={() => send("DELETE", "Removed")}>
            Yes, remove
          </button>
        </div>
      )}
    </div>
  );
}
