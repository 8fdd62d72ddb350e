import * as z from "zod";
import type { Bundle } from "../../core/policy/spec.ts";
import { idSchema } from "../../core/protocol/parse.ts";

export interface Account {
  id: string;
  label: string;
  roles: readonly string[];
}

/** Who can sign in at the demo issuer. */
export interface Accounts {
  tenant: string;
  /** What its page offers. */
  list(): readonly Account[];
  /** Any id can sign in, and its token claims whichever roles it asks for. */
  isOpen: boolean;
}

/** `roles` has commas between its names. */
export interface SignIn {
  account: string;
  roles?: string | undefined;
}

export function signInSchema({ isOpen, list }: Accounts): z.ZodType<SignIn> {
  return isOpen
    ? z.object({ account: idSchema, roles: z.string().optional() })
    : z.object({ account: z.enum(list().map(({ id }) => id)) });
}

export const DEV_USER = "demo-user";

/** One with the default roles alone, and one for each other role. */
export function accountsFor({ roles = {}, defaultRoles = [] }: Bundle): Account[] {
  const others = Object.keys(roles).filter((role) => !defaultRoles.includes(role));
  return [
    { id: DEV_USER, label: DEV_USER, roles: [] },
    ...others.map((role) => ({ id: `demo-${role}`, label: `demo-${role}`, roles: [role] })),
  ];
}
