import { randomBytes, randomUUID } from "node:crypto";
import { type CryptoKey, exportJWK, generateKeyPair, importJWK, type JWK } from "jose";

export interface SigningKey {
  privateKey: CryptoKey;
  publicJwk: JWK;
  header: { alg: string; kid: string };
}

const ALG = "ES256";

export async function createPrivateJwk(): Promise<JWK> {
  const { privateKey } = await generateKeyPair(ALG, { extractable: true });
  return { ...(await exportJWK(privateKey)), kid: randomUUID() };
}

/** A new key, unless one is given. */
export async function createSigningKey(saved?: JWK): Promise<SigningKey> {
  const jwk = saved ?? (await createPrivateJwk());
  const { d: _, ...publicPart } = jwk;
  const header = { alg: ALG, kid: jwk.kid ?? "" };
  const privateKey = (await importJWK(jwk, ALG)) as CryptoKey;
  return { privateKey, publicJwk: { ...publicPart, ...header, use: "sig" }, header };
}

export function createSecret(): string {
  return randomBytes(32).toString("hex");
}
