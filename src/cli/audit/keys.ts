/** The keys that seal the log: Ed25519, each as its DER form in base64, which OpenSSL reads too. */
import { createPublicKey, generateKeyPairSync, type KeyObject } from "node:crypto";
import { compactVerify, decodeJwt } from "jose";
import { type Statement, statementSchema } from "../../core/audit/chain.ts";
import { CliError } from "../command.ts";

export function generateKeys(): { privateKey: string; publicKey: string } {
  const { privateKey, publicKey } = generateKeyPairSync("ed25519");
  return {
    privateKey: privateKey.export({ type: "pkcs8", format: "der" }).toString("base64"),
    publicKey: publicKey.export({ type: "spki", format: "der" }).toString("base64"),
  };
}

export function readPublicKey(text: string): KeyObject {
  if (!/^MCowBQYDK2VwAyEA[A-Za-z0-9+/]{43}=$/.test(text)) {
    throw new CliError(
      "usage",
      "--key must be the publicKey that `countersign audit keygen` printed",
    );
  }
  return createPublicKey({ key: Buffer.from(text, "base64"), type: "spki", format: "der" });
}

/** The statement in a JWS, or why it is not to be believed. */
export async function openStatement(jws: string, keys: KeyObject[]): Promise<Statement | string> {
  const statement = readStatement(jws);
  if (typeof statement === "string") return statement;
  for (const key of keys) {
    if (await compactVerify(jws, key, { algorithms: ["EdDSA"] }).catch(() => false))
      return statement;
  }
  return `no given key has signed this, which is dated ${statement.at}; if the key was changed, pass each one with --key`;
}

/** Without checking its signature. */
export function readStatement(jws: string): Statement | string {
  // Base64 has spare bits at its end, which a decoder ignores.
  const isExact = jws
    .split(".")
    .every((part) => Buffer.from(part, "base64url").toString("base64url") === part);
  try {
    if (isExact) return statementSchema.parse(decodeJwt(jws));
  } catch {
    // The same answer as below.
  }
  return "this is not a signed statement about an audit log";
}
