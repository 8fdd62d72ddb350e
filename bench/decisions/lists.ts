import { deepStrictEqual } from "node:assert";
import { createMongoAbility, type MongoAbility, subject } from "@casl/ability";
import { rulesToAST } from "@casl/ability/extra";
import { createPolicy } from "../../src/sdk/index.ts";
import { matches } from "../../src/sdk/scope/index.ts";
import { judge, median, report } from "../measure.ts";
import { abilityMaker, contextOf } from "./contenders.ts";
import { type Entry, type Question, timeEntries } from "./timing.ts";
import { bundleOf, workloadOf } from "./workload.ts";

/** A question for each principal, of an ability that is built once or for each request. */
function caslQuestions(
  principals: string[][],
  abilityOf: (principal: number) => MongoAbility,
  ask: (ability: MongoAbility) => unknown,
): Record<"CASL prebuilt" | "CASL built per request", Question[]> {
  return {
    "CASL prebuilt": principals.map((_, n) => abilityOf(n)).map((ability) => () => ask(ability)),
    "CASL built per request": principals.map((_, n) => () => ask(abilityOf(n))),
  };
}

const NAMES = ["Countersign", "CASL prebuilt", "CASL built per request"] as const;
type Contest = Record<(typeof NAMES)[number], Question[]>;

function toolContest(size: number): Contest {
  const workload = workloadOf(size);
  const { principals } = workload;
  const tools = workload.tools.map((name) => ({ name }));
  const policy = createPolicy(bundleOf(workload), { audit() {} });
  return {
    Countersign: principals.map(
      (_, n) => () => policy.filterTools(contextOf(principals, n), tools),
    ),
    ...caslQuestions(principals, abilityMaker(workload), (ability) =>
      tools.filter(({ name }) => ability.can("execute", name)),
    ),
  };
}

export const TOOL_LISTS: Entry[] = [200, 2000].flatMap((tools) =>
  NAMES.map((name) => ({
    name: `${name}, ${tools}`,
    group: String(tools),
    questions: () => toolContest(tools * 5)[name],
  })),
);

/** Each role reads its team's notes up to a level, and nobody reads an archived one. */
async function scopeContest(size: number): Promise<Contest> {
  const { principals, rules } = workloadOf(size);
  const roles = [...new Set(rules.map(({ role }) => role))];
  const levelOf = (role: string): number => Number(role.at(-1)) % 5;
  const read = { action: "read", resourceType: "note" };
  const permissionOf = (role: string): object => ({
    ...read,
    when: `resource.team == "${role}" && resource.level <= ${levelOf(role)}.0`,
  });
  const bundle = {
    version: 1,
    resourceTypes: {
      note: { attributes: { team: "string", level: "number", archived: "boolean" } },
    },
    roles: Object.fromEntries(roles.map((role) => [role, { permissions: [permissionOf(role)] }])),
    restrictions: [{ id: "archived", ...read, when: "resource.archived", deny: "archived" }],
  };
  const rows = roles.flatMap((team) =>
    [0, 2, 4].flatMap((level) => [false, true].map((archived) => ({ team, level, archived }))),
  );
  const abilityOf = (principal: number): MongoAbility =>
    createMongoAbility([
      ...(principals[principal] ?? []).map((team) => ({
        action: "read",
        subject: "note",
        conditions: { team, level: { $lte: levelOf(team) } },
      })),
      { action: "read", subject: "note", conditions: { archived: true }, inverted: true },
    ]);
  const policy = createPolicy(bundle, { audit() {} });
  const ours = (principal: number) => policy.scope(contextOf(principals, principal), "note");

  // The two filters differ in form, so they are compared here, by the rows that they pick.
  for (const principal of principals.keys()) {
    const [scope, ability] = [await ours(principal), abilityOf(principal)];
    deepStrictEqual(
      rows.filter((row) => matches(scope, { ...row, id: "1", tenantId: "acme" })),
      rows.filter((row) => ability.can("read", subject("note", { ...row }))),
    );
  }
  return {
    Countersign: principals.map((_, n) => () => ours(n)),
    ...caslQuestions(principals, abilityOf, (ability) => rulesToAST(ability, "read", "note")),
  };
}

export const SCOPES: Entry[] = [50, 500].flatMap((roles) =>
  NAMES.map((name) => ({
    name: `${name}, ${roles}`,
    group: `${name === "Countersign" ? "ours" : "theirs"} ${roles}`,
    questions: async () => (await scopeContest(roles * 20))[name],
  })),
);

export async function benchLists(): Promise<void> {
  const contests = [
    ["filterTools, by number of tools", "TOOL_LISTS", 200],
    ["scope, by number of roles", "SCOPES", 50],
  ] as const;
  for (const [title, entries, small] of contests) {
    const samples = await timeEntries(import.meta.url, entries);
    report(`${title} (ns)`, samples);
    const ours = (size: number): number => median(samples[`Countersign, ${size}`]);
    judge("growth with ten times as many", ours(small * 10) / ours(small), "at most", 10);
    if (entries !== "SCOPES") continue;
    const theirs = median(samples[`CASL built per request, ${small}`]);
    judge("beside CASL built per request", ours(small) / theirs, "at most", 2);
  }
}
