// The SDK's signatures, one fact to a line. A new optional argument or field only adds facts, and
// the names of private types and of TypeScript's parameters appear in none.
import { SymbolFlags, type Type } from "typescript/sync";
import { type Compiled, compile, isOwn, type Overlay } from "./compiler.ts";

export function typeScriptSignatures(overlay: Overlay = {}): string[] {
  return compile("tsconfig.sdk.json", overlay, (compiled) => [...factsOfExports(compiled)]);
}

function* factsOfExports({ checker, exports }: Compiled): Generator<string> {
  const publicNames = new Map(exports.map(({ symbol, name }) => [symbol.id, name]));
  const isOptional = ({ flags }) => (flags & SymbolFlags.Optional) !== 0;
  const fieldsOf = (type: Type) =>
    type.getProperties().filter((it) => isOwn(it) && !/^(#|__[#@])/.test(it.name));

  /** The literal fields that tell an object apart from the others of its union. */
  function tagOf(type: Type): string {
    const tags = fieldsOf(type).flatMap((field) => {
      const value = checker.getTypeOfSymbol(field);
      return value.isLiteralType() ? [`${field.name}=${checker.typeToString(value)}`] : [];
    });
    return tags.length > 0 ? `{${tags.sort()}}` : "";
  }

  /** A caller breaks when an argument gains a required field, so those are listed as one fact. */
  function* requirementsOf(type: Type, at: string): Generator<string> {
    for (const part of type.isUnionType() ? type.getTypes() : [type]) {
      const required = fieldsOf(part).filter((it) => !isOptional(it));
      if (fieldsOf(part).length > 0)
        yield `${at} requires {${required.map((it) => it.name).sort()}}`;
    }
  }

  function* factsOf(type: Type, at: string, trail: Type[]): Generator<string> {
    const within = (part: Type, where: string) => factsOf(part, where, [...trail, type]);
    const symbol = type.getAliasSymbol() ?? type.getSymbol();
    const isForeign = symbol && !isOwn(symbol) && !symbol.name.startsWith("__");
    const name = trail.length > 0 && (isForeign ? symbol.name : publicNames.get(symbol?.id));

    if (trail.includes(type) && !name) {
      yield `${at} is recursive`;
    } else if (name) {
      yield `${at}: ${name}`;
      const typeArguments = type.getAliasSymbol()
        ? type.getAliasTypeArguments()
        : type.isTypeReference() && checker.getTypeArguments(type);
      for (const [index, part] of (typeArguments || []).entries()) {
        yield* within(part, `${at}<${index}>`);
      }
    } else if (type.isUnionType()) {
      for (const part of type.getTypes()) yield* within(part, at + tagOf(part));
    } else if (type.isIntersectionType()) {
      for (const part of type.getTypes()) yield* within(part, at);
    } else if (!type.isObjectType()) {
      yield `${at}: ${checker.typeToString(type)}`;
    } else {
      for (const field of fieldsOf(type)) {
        yield `${at}.${field.name} is ${isOptional(field) ? "optional" : "required"}`;
        yield* within(checker.getTypeOfSymbol(field), `${at}.${field.name}`);
      }
      for (const { valueType } of type.getIndexInfos()) yield* within(valueType, `${at}[]`);
      for (const signature of [...type.getCallSignatures(), ...type.getConstructSignatures()]) {
        const parameters = signature.getParameters();
        const required = parameters.filter(
          (it) => !checker.isOptionalParameter(it.valueDeclaration.resolve()),
        );
        yield `${at}() requires ${required.length} arguments`;
        for (const [index, parameter] of parameters.entries()) {
          const given = checker.getTypeOfSymbol(parameter);
          yield* within(given, `${at}(${index})`);
          yield* requirementsOf(given, `${at}(${index})`);
        }
        yield* within(signature.getReturnType(), `${at}()`);
      }
    }
  }

  // What several entry points export is described once.
  const described = new Set();
  for (const { entry, name, symbol } of exports) {
    if (described.has(symbol.id)) continue;
    described.add(symbol.id);
    const at = `signature ${entry} ${name}`;
    if (symbol.flags & SymbolFlags.Value) yield* factsOf(checker.getTypeOfSymbol(symbol), at, []);
    if (symbol.flags & SymbolFlags.Type) {
      yield* factsOf(checker.getDeclaredTypeOfSymbol(symbol), at, []);
    }
  }
}

const DEFINITION = /^class (\w+)|^( {4})?(async )?def (\w+)\(([\s\S]*?)\) -> (.+?):(?: \.\.\.)?$/gm;

/** Python's callers may name any argument, so there the names count. */
export function* pythonSignatures(source: string, exported: string[]): Generator<string> {
  let owner = "";
  const code = source.replace(/"""[\s\S]*?"""/g, "");
  for (const [, className, indent, async = "", name, list, result] of code.matchAll(DEFINITION)) {
    if (!indent) owner = className ?? name;
    if (className || !exported.includes(owner) || /^_[^_]/.test(name)) continue;
    // Python's convention capitalises classes. An indented `def` under a function is a local one.
    if (indent && !/^[A-Z]/.test(owner)) continue;
    const at = `signature python ${indent ? `${owner}.${name}` : name}`;
    const parameters = splitParameters(list);
    const keywordsFrom = parameters.includes("*") ? parameters.indexOf("*") : parameters.length;
    const required = parameters.filter((it) => /^\w/.test(it) && !it.includes(" = "));
    yield `${at}() ${async}returns ${result}`;
    yield `${at}() requires {${required.map((it) => it.split(":")[0])}}`;
    for (const [index, parameter] of parameters.entries()) {
      if (index !== keywordsFrom) yield `${at}(${index < keywordsFrom ? index : "*"}) ${parameter}`;
    }
  }
}

/** Splits at the commas that are outside brackets. */
function splitParameters(list: string): string[] {
  const parameters = [""];
  let depth = 0;
  for (const character of list) {
    if ("[(".includes(character)) depth += 1;
    if ("])".includes(character)) depth -= 1;
    if (character === "," && depth === 0) parameters.push("");
    else parameters[parameters.length - 1] += character;
  }
  return parameters.map((it) => it.trim().replace(/\s+/g, " ")).filter(Boolean);
}
