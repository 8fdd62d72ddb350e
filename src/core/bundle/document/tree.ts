import {
  type Alias,
  isAlias,
  isScalar,
  isSeq,
  type ParsedNode,
  type Scalar,
  type YAMLMap,
} from "yaml";
import { isJsonObject, type Json, survivesParsing } from "../../protocol/json.ts";
import { formatBytes, LIMITS } from "../../protocol/limits.ts";
import type { Path } from "./problem.ts";
import { type Fault, TOO_DEEP } from "./syntax.ts";

/** A value with the place where it was written. Aliases share the tree of their anchor. */
export interface Tree {
  value: Json;
  offset: number;
  entries?: Map<string | number, TreeEntry>;
  /** Roughly the length of its JSON text. */
  size: number;
  depth: number;
}

interface TreeEntry {
  keyOffset: number;
  tree: Tree;
}

/**
 * Turns YAML nodes into located JSON. The library's `toJS` keeps no places, searches the whole
 * document for each alias, and bounds aliases by their number rather than by what they expand to.
 */
export class TreeBuilder {
  readonly faults: Fault[] = [];
  readonly #anchors = new Map<string, Tree>();
  #aliasedSize = 0;

  build(node: ParsedNode | null, path: Path, offset: number): Tree {
    if (!node) return leaf(null, offset);
    const [start] = node.range;
    if (isAlias(node)) return this.#alias(node, path, start);
    if (node.anchor) this.#anchors.delete(node.anchor);

    let tree: Tree;
    if (isScalar(node)) {
      tree = this.#scalar(node, path, start);
    } else if (isSeq(node)) {
      const items = node.items.map((item, index) => this.build(item, [...path, index], start));
      const entries = new Map(
        items.map((tree, index) => [index, { keyOffset: tree.offset, tree }]),
      );
      tree = branch(
        items.map(({ value }) => value),
        entries,
        start,
      );
    } else {
      tree = this.#mapping(node, path, start);
    }
    if (node.anchor) this.#anchors.set(node.anchor, tree);
    return tree;
  }

  #scalar({ value, source }: Scalar.Parsed, path: Path, offset: number): Tree {
    if (typeof value === "number" && !survivesParsing(source, value)) {
      return this.#fault(
        "syntax",
        `${source} is not a number that JSON can hold exactly`,
        path,
        offset,
      );
    }
    return leaf(value as Json, offset);
  }

  #alias({ source }: Alias, path: Path, offset: number): Tree {
    const tree = this.#anchors.get(source);
    if (!tree) {
      return this.#fault("syntax", `no anchor &${source} ends before this alias`, path, offset);
    }
    if (path.length + tree.depth > LIMITS.jsonDepth) {
      return this.#fault("too_large", TOO_DEEP, path, offset);
    }
    if (this.#aliasedSize > LIMITS.bundleBytes) return leaf(null, offset);
    this.#aliasedSize += tree.size;
    if (this.#aliasedSize <= LIMITS.bundleBytes) return tree;
    const message = `aliases expand to more than the limit of ${formatBytes(LIMITS.bundleBytes)}`;
    return this.#fault("too_large", message, path, offset);
  }

  #mapping(node: YAMLMap.Parsed, path: Path, offset: number): Tree {
    const entries = new Map<string | number, TreeEntry>();
    const merged: Tree[] = [];
    for (const { key, value } of node.items) {
      const name = isScalar(key) ? String(key.value) : "";
      const [keyOffset] = key.range;
      if (name === "<<" && isScalar(key) && key.type === "PLAIN") {
        merged.push(this.build(value, path, keyOffset));
        continue;
      }
      const at = [...path, name];
      if (entries.has(name)) {
        const message = `the key "${name}" appears twice in this mapping; remove or rename one`;
        this.#fault("duplicate_key", message, at, keyOffset);
      }
      entries.set(name, { keyOffset, tree: this.build(value, at, keyOffset) });
    }
    for (const source of merged.flatMap(mergeSources)) {
      if (!isJsonObject(source.value) && this.#aliasedSize <= LIMITS.bundleBytes) {
        this.#fault("syntax", '"<<" can merge only mappings', path, source.offset);
      }
      for (const [name, entry] of source.entries ?? [])
        if (!entries.has(name)) entries.set(name, entry);
    }
    const value = Object.fromEntries([...entries].map(([name, { tree }]) => [name, tree.value]));
    return branch(value, entries, offset);
  }

  #fault(code: string, message: string, path: Path, offset: number): Tree {
    this.faults.push({ code, message, path, offset });
    return leaf(null, offset);
  }
}

function mergeSources(tree: Tree): Tree[] {
  if (!Array.isArray(tree.value)) return [tree];
  return [...(tree.entries?.values() ?? [])].map((entry) => entry.tree);
}

function leaf(value: Json, offset: number): Tree {
  return { value, offset, size: String(value).length + 3, depth: 0 };
}

function branch(value: Json, entries: Map<string | number, TreeEntry>, offset: number): Tree {
  let size = 3;
  let depth = 0;
  for (const [key, { tree }] of entries) {
    size += tree.size + (typeof key === "string" ? key.length + 3 : 0);
    depth = Math.max(depth, tree.depth);
  }
  return { value, offset, entries, size, depth: depth + 1 };
}
