/** Signs statements about a chain, as JWS with Ed25519. */
import { CompactSign, decodeJwt, importPKCS8 } from "jose";
import { type Checkpoint, type Statement, statementSchema } from "../../core/audit/chain.ts";

type Claims<S = Statement> = S extends Statement ? Omit<S, "version" | "at"> : never;

export type Signer = (claims: Claims) => Promise<string>;

export async function signerOf(privateKey: string): Promise<Signer> {
  const pem = `-----BEGIN PRIVATE KEY-----\n${privateKey}\n-----END PRIVATE KEY-----`;
  const key = await importPKCS8(pem, "EdDSA");
  return (claims) => {
    const statement = { version: 1, ...claims, at: new Date().toISOString() };
    return new CompactSign(new TextEncoder().encode(JSON.stringify(statement)))
      .setProtectedHeader({ alg: "EdDSA" })
      .sign(key);
  };
}

/** The signature is not checked, since an earlier key may have made it. A verifier checks it. */
export function readCheckpoint(jws: string): Checkpoint {
  return statementSchema.options[0].parse(decodeJwt(jws));
}
