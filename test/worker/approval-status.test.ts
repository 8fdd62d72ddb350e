import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { expect, test } from "vitest";
import { Inbox } from "../../src/server/tenant/inbox.ts";

const DEADLINE = Date.now() + 60_000;
const READER = { principalId: "ann", roles: [] };
const ENTRY = { authorizationId: "a", principalId: "ann", roles: [], deadline: DEADLINE };

const withInbox = (name: string, work) =>
  runInDurableObject(env.TENANTS.getByName(name), (_, { storage }) => {
    const inbox = new Inbox(storage.sql);
    inbox.file({ ...ENTRY, open: { authorizationId: "a" } });
    work(inbox);
  });

test("a request that a 0.1.0 conversation closes is unknown, until a newer one says more", () =>
  withInbox("old", (inbox) => {
    inbox.file(ENTRY);
    expect(inbox.status("a", READER, 0)).toEqual({ status: "unknown" });
    inbox.file({ ...ENTRY, outcome: { status: "released" } });
    expect(inbox.status("a", READER, 0)).toEqual({ status: "released" });
  }));

test("a passed deadline is not taken for an expiry, since word of a yes may be on its way", () =>
  withInbox("late", (inbox) => {
    expect(inbox.status("a", READER, DEADLINE - 1).status).toBe("pending");
    expect(inbox.status("a", READER, DEADLINE)).toEqual({ status: "unknown" });
  }));

test("an outcome is forgotten a day after the deadline", () =>
  withInbox("pruned", (inbox) => {
    inbox.file({ ...ENTRY, outcome: { status: "released" } });
    inbox.prune(DEADLINE + 86_399_999);
    expect(inbox.status("a", READER, 0).status).toBe("released");
    inbox.prune(DEADLINE + 86_400_000);
    expect(() => inbox.status("a", READER, 0)).toThrow("no such authorizationId");
  }));
