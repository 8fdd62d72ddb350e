// Everything that a user's program can name, and its signature, one fact to a line.

import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Command } from "commander";
import { ROOT } from "../../scripts/lib/wrangler.ts";
import { COMMANDS } from "../../src/cli/program.ts";
import { ENTRY_POINTS } from "./compiler.ts";
import { pythonSignatures, typeScriptSignatures } from "./signatures.ts";

const read = (path: string) => readFileSync(join(ROOT, path), "utf8");

function exportsOf(path: string): string[] {
  const source = read(path);
  const all = (pattern: RegExp) => Array.from(source.matchAll(pattern), ([, found]) => found);
  return [
    ...all(/^export (?:type )?\{([^}]*)\}/gm).flatMap((list) => list.match(/\w+(?=\s*(,|$))/g)),
    ...all(/^export (?:async )?(?:function|const|class|interface|type) (\w+)/gm),
    ...all(/^export (default)/gm),
    ...all(/^export \* from "(.*)"/gm).flatMap((next) => exportsOf(join(dirname(path), next))),
  ];
}

/** A schema's fields and values. Where users write the data, it also says which may be left out. */
function* factsOf(schema, at: string, document, isInput: boolean, seen = []): Generator<string> {
  const within = (part, where = at, refs = seen) => factsOf(part, where, document, isInput, refs);
  if (schema.$ref && !seen.includes(schema.$ref)) {
    const target = schema.$ref
      .split("/")
      .slice(1)
      .reduce((it, key) => it[key], document);
    yield* within(target, at, [...seen, schema.$ref]);
  }
  for (const value of schema.enum ?? [schema.const ?? []].flat()) yield `${at} = ${value}`;
  for (const part of schema.anyOf ?? schema.oneOf ?? schema.allOf ?? []) {
    const kind = part.properties?.type?.const;
    yield* within(part, kind ? `${at}(${kind})` : at);
  }
  for (const part of [schema.items, schema.additionalProperties]) {
    if (typeof part === "object") yield* within(part, `${at}[]`);
  }
  for (const [name, part] of Object.entries(schema.properties ?? {})) {
    yield `${at}.${name}`;
    if (isInput && !schema.required?.includes(name)) yield `${at}.${name} is optional`;
    yield* within(part, `${at}.${name}`);
  }
}

function* protocol(): Generator<string> {
  const api = JSON.parse(read("public/openapi.json"));
  const bodyOf = (it) => it?.content?.["application/json"]?.schema ?? {};
  for (const [path, operations] of Object.entries(api.paths)) {
    for (const [method, { parameters = [], requestBody, responses }] of Object.entries(
      operations,
    )) {
      const route = `${method.toUpperCase()} ${path}`;
      for (const it of parameters) yield `${route} ${it.in} ${it.name}`;
      yield* factsOf(bodyOf(requestBody), `${route} body`, api, true);
      for (const [status, reply] of Object.entries(responses).filter(([it]) => it < "300")) {
        yield `${route} ${status}`;
        yield* factsOf(bodyOf(reply), `${route} ${status}`, api, false);
      }
    }
  }
  for (const name of ["ClientFrame", "ServerFrame", "Error"]) {
    yield* factsOf(api.components.schemas[name], name, api, name === "ClientFrame");
  }
  const bundle = JSON.parse(read("schemas/bundle.json"));
  yield* factsOf(bundle, "bundle", bundle, true);
}

export function surface(): string[] {
  const imports = ENTRY_POINTS.flatMap(({ name, path }) =>
    exportsOf(path).map((it) => `import ${name} ${it}`),
  );
  const source = read("python/countersign.py");
  const python = /^__all__ = \[([^\]]*)\]/m.exec(source)[1].match(/\w+/g);
  const commands = COMMANDS.flatMap(({ name, configure }) => {
    const command = new Command(name);
    configure?.(command);
    return ["", ...command.options.map(({ long }) => ` ${long}`)].map(
      (it) => `command ${name}${it}`,
    );
  });
  const facts = [...imports, ...python.map((it) => `python ${it}`), ...commands, ...protocol()];
  return [...new Set([...facts, ...typeScriptSignatures(), ...pythonSignatures(source, python)])];
}
