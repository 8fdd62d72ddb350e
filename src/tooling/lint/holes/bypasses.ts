import type { Needle, TextMethod } from "./text-test.ts";

/** What a field holds, as far as its schema, its name and the gate tell. */
export type TextKind = "address" | "host" | "url" | "path" | "unknown";

/** How a test can be fooled, and the test that cannot. */
export interface Bypass {
  readonly noun: "address" | "host" | "path";
  /** The domain or directory that the test is about. Each look-alike holds it once. */
  readonly name: string;
  readonly lookAlikes: readonly string[];
  /** Any of these may hold, given the source of the text under test. */
  strict(subject: string): string[];
}

const DOMAIN = /^(?:[a-z0-9-]+\.)+[a-z]{2,}$/i;
const FILE_NAME =
  /\.(pdf|txt|csv|tsv|json|ya?ml|toml|xml|html?|md|log|[jt]sx?|css|py|png|jpe?g|gif|svg|gz|zip|tar|docx?|xlsx?|exe|env|lock|sql|bak|tmp|conf|ini)$/i;
const URL_PARTS = /^([a-z][a-z0-9+.-]*:\/\/)([\w.-]*\w)(:\d*)?(\/.*)?$/i;
const ROOTED = /^(\/|\.\/|~\/|[a-z]:[\\/])/i;

const quote = JSON.stringify;

export function spellTest(subject: string, method: TextMethod, text: string): string {
  return `${subject}.${method}(${quote(text)})`;
}

export function isDomain(text: string): boolean {
  return DOMAIN.test(text) && !FILE_NAME.test(text);
}

/** Nothing for a test that is closed, or whose text is no address, host or path. */
export function bypassFor({ method, text }: Needle, kind: TextKind): Bypass | undefined {
  const [, scheme, host = "", port = "", path] = URL_PARTS.exec(text) ?? [];
  if (scheme) return forUrl(method, scheme, host, port, path);
  if (ROOTED.test(text) || kind === "path") {
    const isDirectory = method === "startsWith" || (method === "contains" && ROOTED.test(text));
    return isDirectory && kind !== "url" && /\w/.test(text) ? forPath(method, "", text) : undefined;
  }
  const [, mailbox, domain = ""] = /^(?:([\w.+-]*)@|\.)?(.*)$/s.exec(text) ?? [];
  if (method === "startsWith" && /^(\d+\.){1,3}\d*$/.test(text) && kind === "host") {
    const strict = (x: string): string[] => [
      `${spellTest(x, method, text)} && ${x}.matches("^[0-9.]+$")`,
    ];
    return { noun: "host", name: text, lookAlikes: [`${text}1.evil.test`], strict };
  }
  if (!isDomain(domain)) return undefined;
  if (mailbox !== undefined) return forAddress(method, mailbox, domain);
  return forDomain(method, domain, text !== domain, kind);
}

function forAddress(method: TextMethod, mailbox: string, name: string): Bypass | undefined {
  const address = `${mailbox || "user"}@${name}`;
  const lookAlikes = [
    ...(method === "endsWith" ? [] : [`${address}.evil.test`, `${address}evil.test`]),
    ...(mailbox && method !== "startsWith" ? [`evil${address}`] : []),
  ];
  const strict = (x: string): string[] => [
    mailbox ? `${x} == ${quote(address)}` : spellTest(x, "endsWith", `@${name}`),
  ];
  return lookAlikes.length > 0 ? { noun: "address", name, lookAlikes, strict } : undefined;
}

function forDomain(method: TextMethod, name: string, dotted: boolean, kind: TextKind): Bypass {
  const own = dotted ? `www.${name}` : name;
  const hosts = [
    ...(method === "startsWith" || dotted ? [] : [`evil${name}`]),
    ...(method === "endsWith" ? [] : [`${own}.evil.test`, `${own}evil.test`]),
  ];
  const addresses = hosts.map((host) => `user@${host}`);
  const urls = [...hosts.map((host) => `https://${host}`), `https://evil.test/${own}`];
  const forms = { address: [addresses, hosts], host: [hosts], url: [urls, hosts] };
  const lookAlikes = kind === "unknown" || kind === "path" ? forms.address : forms[kind];
  const strict = (x: string): string[] => {
    const [same, below] = [`${x} == ${quote(name)}`, spellTest(x, "endsWith", `.${name}`)];
    const mail = spellTest(x, "endsWith", `@${name}`);
    if (method === "startsWith") {
      return kind === "host" ? [same] : [same, spellTest(x, method, `${name}/`)];
    }
    if (kind === "url") {
      const host = `([a-z0-9-]+[.])${dotted ? "+" : "*"}${name.replaceAll(".", "[.]")}`;
      return [`${x}.matches(${quote(`^https?://${host}([/?#]|$)`)})`];
    }
    if (dotted) return [below];
    if (kind === "address") return [mail, below];
    return kind === "host" ? [same, below] : [same, mail, below];
  };
  const noun = kind === "address" ? "address" : "host";
  return { noun, name, lookAlikes: lookAlikes.flat(), strict };
}

function forUrl(
  method: TextMethod,
  scheme: string,
  name: string,
  port: string,
  path = "",
): Bypass | undefined {
  const origin = scheme + name + port;
  const isWeb = /^(http|ws|ftp)s?:/i.test(scheme);
  if (method === "startsWith" && path) {
    return isWeb && /\w/.test(path) ? forPath(method, origin, path) : undefined;
  }
  const endings = path || method === "endsWith" ? [] : [".evil.test/", "@evil.test/", "evil.test/"];
  const lookAlikes = [
    ...endings.filter((end) => !port || end.startsWith("@")).map((end) => origin + end),
    ...(method === "startsWith" ? [] : [`https://evil.test/?${origin}${path}`]),
  ];
  const strict = (x: string): string[] => {
    if (method === "endsWith") return [`${x} == ${quote(origin + path)}`];
    if (/\w/.test(path)) return forPath("startsWith", origin, path).strict(x);
    if (port === ":") return [`${spellTest(x, "startsWith", origin)} && !${x}.contains("@")`];
    const inside = spellTest(x, "startsWith", `${origin}/`);
    return path ? [inside] : [`${x} == ${quote(origin)}`, inside];
  };
  return { noun: "host", name, lookAlikes, strict };
}

function forPath(method: TextMethod, origin: string, path: string): Bypass {
  const slash = path.includes("\\") ? "\\" : "/";
  // `/srv/report-` is the start of a file's name, and `/srv/reports` a directory.
  const lacksSlash = /[a-z0-9]$/i.test(path);
  const text = origin + path;
  const inside = text.endsWith(slash) ? text : text + slash;
  const up = `..${slash}`.repeat(lacksSlash || text === inside ? 1 : 2);
  const lookAlikes = [
    ...(lacksSlash ? [`${text}-evil${slash}secret`] : []),
    ...(method === "contains" ? [`${slash}evil${inside}secret`] : []),
    `${inside}${up}secret`,
  ];
  const strict = (x: string): string[] => [
    ...(lacksSlash ? [`${x} == ${quote(text)}`] : []),
    `${spellTest(x, "startsWith", lacksSlash ? inside : text)} && !${x}.contains("..")`,
  ];
  return { noun: "path", name: path.replace(/^\W+|\W+$/g, ""), lookAlikes, strict };
}
