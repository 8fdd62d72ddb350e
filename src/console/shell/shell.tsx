import { Component, type ReactNode, useEffect, useMemo, useState } from "react";
import { SWRConfig, type SWRConfiguration } from "swr";
import type { CountersignError } from "../../core/protocol/errors.ts";
import type { Me } from "../../core/protocol/identity.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import type { Api } from "../api.ts";
import { PauseBanner } from "../pages/pauses/banner.tsx";
import { hrefOf, navigate, useRoute } from "../route.ts";
import { SessionContext } from "../session.ts";
import { recall, remember } from "../sign-in/stored.ts";
import { ErrorNotice } from "../ui/notice.tsx";
import { Brand } from "./brand.tsx";
import { type ConsolePage, PAGES } from "./pages.ts";

const LOADING: SWRConfiguration = {
  // A cache of its own, so that nothing which one person or tenant loaded is shown for the next.
  provider: () => new Map(),
  shouldRetryOnError: ({ code }: Partial<CountersignError>) => code === "unavailable",
};

interface ShellProps {
  me: Me;
  api: Api;
  onSignOut(): void;
  /** Shown above the page. */
  children?: ReactNode;
}

export function Shell({ me, api, onSignOut, children }: ShellProps): ReactNode {
  const [pickedTenant, setPickedTenant] = useState(recall("tenant"));
  const route = useRoute();
  const linkedTenant = route.query.get("tenant") || undefined;
  const tenantId =
    me.kind === "user" ? me.tenantId : (linkedTenant ?? pickedTenant ?? me.firstTenant);
  const session = useMemo(
    () => ({ me, api, tenantId, tenantPath: `/v1/admin/tenants/${encodeURIComponent(tenantId)}` }),
    [me, api, tenantId],
  );

  const offered = PAGES.filter((page) => page.isOpenTo(me) && !page.isUnlisted);
  const home = offered[0]?.name;
  const page = PAGES.find(({ name }) => name === route.page);
  useEffect(() => {
    if (route.page === "" && home) navigate(hrefOf([home]), { replace: true });
  }, [route.page, home]);
  useEffect(() => {
    document.title = page ? `${page.title} · Countersign` : "Countersign";
  }, [page]);

  // The other pages stay with the tenant that a link has named.
  useEffect(() => {
    if (me.kind === "user" || !linkedTenant) return;
    remember("tenant", linkedTenant);
    setPickedTenant(linkedTenant);
  }, [me.kind, linkedTenant]);

  function pickTenant(tenant: string): void {
    remember("tenant", tenant);
    setPickedTenant(tenant);
    if (!linkedTenant) return;
    const query = route.rest.length === 0 && Object.fromEntries(route.query);
    navigate(hrefOf([route.page], { ...query, tenant, after: undefined }));
  }

  return (
    <SessionContext value={session}>
      <header className="masthead">
        <Brand />
        <nav aria-label="Pages">
          {offered.map(({ name, title }) => (
            <a key={name} href={hrefOf([name])} aria-current={name === route.page && "page"}>
              {title}
            </a>
          ))}
        </nav>
        {me.kind === "administrator" && <TenantPicker tenantId={tenantId} onPick={pickTenant} />}
        <div className="account">
          <Who me={me} />
          <button type="button" className="small" onClick={onSignOut}>
            Sign out
          </button>
        </div>
      </header>
      {children}
      <main className="page">
        <SWRConfig key={tenantId} value={LOADING}>
          <PageBoundary key={route.page}>
            {route.page && <Content page={page} me={me} />}
          </PageBoundary>
          <PauseBanner />
        </SWRConfig>
      </main>
    </SessionContext>
  );
}

function Who({ me }: { me: Me }): ReactNode {
  if (me.kind === "administrator") return <strong>Administrator</strong>;
  return (
    <p>
      <a href={hrefOf(["account"])} title="Your account">
        <strong>{me.principalId}</strong>
      </a>
      <span className="muted">{[me.tenantId, me.roles.join(", ") || "no role"].join(" · ")}</span>
    </p>
  );
}

function Content({ page, me }: { page: ConsolePage | undefined; me: Me }): ReactNode {
  if (page?.isOpenTo(me)) return <page.Content />;
  return (
    <div className="empty">
      <h1>{page ? `${page.title} is not open to you` : "There is no such page"}</h1>
      <p>{page?.refusal ?? "Check the address, or choose a page above."}</p>
    </div>
  );
}

/** If a page fails to render, the navigation and the sign-out button stay. */
class PageBoundary extends Component<{ children: ReactNode }, { failed: boolean }> {
  override state = { failed: false };

  static getDerivedStateFromError(): { failed: boolean } {
    return { failed: true };
  }

  override render(): ReactNode {
    if (!this.state.failed) return this.props.children;
    const error = new Error("this page could not be shown");
    return <ErrorNotice error={error} retry={() => location.reload()} />;
  }
}

interface TenantPickerProps {
  tenantId: string;
  onPick(tenantId: string): void;
}

/** A field and not a list, since a tenant exists as soon as a token names it. */
function TenantPicker({ tenantId, onPick }: TenantPickerProps): ReactNode {
  function pick(form: FormData): void {
    const typed = String(form.get("tenant")).trim();
    if (typed) onPick(typed);
  }

  return (
    <form className="tenant-picker" action={pick}>
      <label htmlFor="tenant-in-view">Tenant</label>
      <input
        id="tenant-in-view"
        name="tenant"
        defaultValue={tenantId}
        maxLength={LIMITS.idLength}
        required
        autoCapitalize="none"
        spellCheck={false}
      />
      <button type="submit">View</button>
    </form>
  );
}
