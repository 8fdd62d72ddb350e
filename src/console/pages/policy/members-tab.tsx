import type { ReactNode } from "react";
import { LIMITS } from "../../../core/protocol/limits.ts";
import type { Membership } from "../../../core/protocol/membership.ts";
import { hrefOf, navigate, useRoute } from "../../route.ts";
import { useSession } from "../../session.ts";
import { ExactText } from "../../ui/exact-text.tsx";
import { ErrorNotice, Loading } from "../../ui/notice.tsx";
import { Table } from "../../ui/table.tsx";
import { usePages } from "../../use-pages.ts";
import { useNames } from "./documents.ts";
import { MemberView } from "./member.tsx";
import { hasEnded } from "./temporary-roles.tsx";

type MemberRow = Membership & { principalId: string };

export function MembersTab(): ReactNode {
  const [, principalId] = useRoute().rest;
  if (principalId) return <MemberView key={principalId} principalId={principalId} />;
  return (
    <>
      <Members />
      <Roles />
    </>
  );
}

function hrefOfMember(principalId: string): string {
  return hrefOf(["policy", "members", principalId]);
}

function Members(): ReactNode {
  const { me, tenantId, tenantPath } = useSession();
  const { items, error, retry, more } = usePages<"members", MemberRow>(
    `${tenantPath}/members`,
    "members",
  );

  function open(form: FormData): void {
    const typed = String(form.get("principal")).trim();
    if (typed) navigate(hrefOfMember(typed));
  }

  return (
    <section className="stack">
      <header className="page-header">
        <div>
          <h2>
            Members of <ExactText text={tenantId} />
          </h2>
          <p className="muted">People whose roles come from their token alone are not listed.</p>
        </div>
        <form className="row find-member" action={open}>
          <input
            name="principal"
            aria-label="Principal’s id"
            placeholder="Principal’s id"
            maxLength={LIMITS.idLength}
            required
            autoCapitalize="none"
            spellCheck={false}
          />
          <button type="submit">{me.may.writeMembers ? "Add or find" : "Find"}</button>
        </form>
      </header>
      <ErrorNotice error={error} retry={retry} />
      {!items && !error && <Loading />}
      {items?.length === 0 && !more && <p className="empty">This tenant has no members yet.</p>}
      {items && items.length > 0 && (
        <Table headings={["Principal", "Roles", "Attributes", "Linked in"]}>
          {items.map(({ principalId, attributes = {}, identities = {}, ...member }) => (
            <tr key={principalId}>
              <th scope="row">
                <a href={hrefOfMember(principalId)}>
                  <ExactText text={principalId} />
                </a>
              </th>
              <Names names={rolesToList(member)} />
              <Names names={Object.keys(attributes)} />
              <Names names={Object.keys(identities)} />
            </tr>
          ))}
        </Table>
      )}
      {more && (
        <button type="button" className="more" onClick={more}>
          Show more members
        </button>
      )}
    </section>
  );
}

function rolesToList({ roles, temporaryRoles = [] }: Membership): string[] {
  const current = temporaryRoles.filter((it) => !hasEnded(it));
  return [...roles, ...new Set(current.map(({ role }) => `${role} (temporary)`))];
}

function Roles(): ReactNode {
  const { data: names } = useNames();
  if (!names?.roles.length) return null;
  return (
    <section className="stack">
      <header>
        <h2>Roles</h2>
        <p className="muted">The bundle says what each one may do.</p>
      </header>
      <Table headings={["Role", "Inherits", "Held by"]}>
        {names.roles.map(({ name, inherits, isDefault }) => (
          <tr key={name}>
            <th scope="row">{name}</th>
            <Names names={inherits} />
            <td>{isDefault ? "Everybody" : "Whoever is given it"}</td>
          </tr>
        ))}
      </Table>
    </section>
  );
}

function Names({ names }: { names: string[] }): ReactNode {
  if (names.length === 0) return <td className="muted">None</td>;
  return (
    <td>
      {names.map((name) => (
        <span key={name} className="badge">
          <ExactText text={name} />
        </span>
      ))}
    </td>
  );
}
