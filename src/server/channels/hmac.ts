export async function hmacSha256(secret: Uint8Array, content: string): Promise<Uint8Array> {
  const hmac = { name: "HMAC", hash: "SHA-256" };
  const key = await crypto.subtle.importKey("raw", secret, hmac, false, ["sign"]);
  return new Uint8Array(await crypto.subtle.sign(hmac, key, new TextEncoder().encode(content)));
}
