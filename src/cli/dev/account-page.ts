import { html } from "hono/html";
import type { Accounts } from "./accounts.ts";

export const ACCOUNT_PAGE_HEADERS = {
  "content-type": "text/html; charset=utf-8",
  "content-security-policy":
    "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
};

/** Where a real issuer would ask for a password. Each link repeats `query` with an account. */
export function accountPage(accounts: Accounts, query: URLSearchParams, cancelUrl: string): string {
  const links = accounts.list().map(({ id, label, roles }) => {
    const choice = new URLSearchParams([...query, ["account", id], ["roles", roles.join()]]);
    return html`<li><a href="?${String(choice)}"><b>${label}</b> ${roles.join(", ")}</a></li>`;
  });
  const form = html`<form>
    ${Array.from(query, ([name, value]) => html`<input type="hidden" name="${name}" value="${value}">`)}
    <label>Or any id <input name="account" required></label>
    <label>Roles, with commas between <input name="roles"></label>
    <button>Sign in</button>
  </form>`;
  return String(html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Demo issuer</title>
<style>
  :root { color-scheme: light dark; font: 1rem / 1.5 system-ui, sans-serif; }
  main { max-width: 24rem; margin: 12vh auto; padding: 0 0.5rem; }
  h1 { font-size: 1.5rem; }
  ul { display: grid; gap: 0.5rem; padding: 0; list-style: none; }
  li a { display: flex; justify-content: space-between; padding: 0.75rem 1rem; color: inherit;
    border: 1px solid gray; border-radius: 0.5rem; text-decoration: none; }
  li a:hover { background: #8882; }
  form, label { display: grid; gap: 0.5rem; }
  form { margin-block: 1.5rem; }
  input, button { padding: 0.5rem; font: inherit; }
</style>
<main>
  <h1>Choose a demo account</h1>
  <p>This page stands in for your identity provider, and asks for no password.</p>
  <ul>${links}</ul>
  ${accounts.isOpen ? form : ""}
  <a href="${cancelUrl}">Cancel</a>
</main>
</html>`);
}
