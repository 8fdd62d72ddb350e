import { CountersignError } from "../../core/protocol/errors.ts";
import {
  findVersion,
  listVersions,
  readDocument,
  type Subject,
  type VersionEntry,
  type Versioned,
} from "../db/documents.ts";
import type { Page, PageRequest } from "../db/query.ts";
import type { Env } from "../settings/settings.ts";
import { type Actor, authorizeRead, resourceOf } from "./actor.ts";
import { type IfMatch, missingError } from "./change.ts";
import { changeMember } from "./change-member.ts";
import { authorizeBundle, publishBundle, publishTenantPolicy } from "./policies.ts";

type StoredText = Versioned<string>;

export async function readCurrent(env: Env, actor: Actor, subject: Subject): Promise<StoredText> {
  await authorizeReading(env, actor, subject);
  const document = await readAuthored(env, subject);
  if (!document) throw missingError(subject);
  return document;
}

export async function readHistory(
  env: Env,
  actor: Actor,
  subject: Subject,
  page: PageRequest,
): Promise<Page<VersionEntry>> {
  await authorizeReading(env, actor, subject);
  return listVersions(env.DB, subject, page);
}

export async function readVersion(
  env: Env,
  actor: Actor,
  subject: Subject,
  version: number,
): Promise<StoredText> {
  const document = await readOld(env, actor, subject, version);
  if (document) return document;
  throw new CountersignError("not_found", `version ${version} removed this ${subject.type}`);
}

/** Reads an old version and publishes it as a new one, so it needs both permissions. */
export async function restoreVersion(
  env: Env,
  actor: Actor,
  subject: Subject,
  version: number,
  ifMatch: IfMatch,
): Promise<number> {
  const old = await readOld(env, actor, subject, version);
  const options = { ifMatch, restores: version };
  if (subject.type === "member") {
    return changeMember(env, actor, subject, old ? JSON.parse(old.content) : null, options);
  }
  if (!old) throw missingError(subject);
  if (subject.type !== "policy") return publishBundle(env, old.content, options);
  return (await publishTenantPolicy(env, actor, subject, old.content, options)).policyVersion;
}

/** Undefined for a version that removed the document. */
async function readOld(
  env: Env,
  actor: Actor,
  subject: Subject,
  version: number,
): Promise<StoredText | undefined> {
  await authorizeReading(env, actor, subject);
  if (await findVersion(env.DB, subject, version)) return readAuthored(env, subject, version);
  throw new CountersignError("not_found", `this ${subject.type} has no version ${version}`);
}

function readAuthored(env: Env, subject: Subject, asOf?: number): Promise<StoredText | undefined> {
  return readDocument(env.DB, subject, subject.type === "member" ? "json" : "text", asOf);
}

function authorizeReading(env: Env, actor: Actor, subject: Subject): Promise<void> {
  return subject.type === "bundle"
    ? authorizeBundle(env, actor, "read")
    : authorizeRead(env, actor, resourceOf(subject));
}
