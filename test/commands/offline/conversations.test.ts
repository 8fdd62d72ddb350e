import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { expect, test } from "vitest";
import { countersign, folderWith } from "../../support/cli.ts";

const cwd = resolve("examples/airline");
const [BUNDLE, RECORDED] = ["countersign.yaml", "conversations.jsonl"].map((it) =>
  readFileSync(`${cwd}/${it}`, "utf8"),
);
const AS_DESK = ["--roles", "support", "--now", "2024-05-15T15:00:00-05:00"];
const REPLAY = ["test", "--conversations", "conversations.jsonl", ...AS_DESK];

test("the airline example holds the calls of its conversations that break a rule", async () => {
  const { code, stdout } = await countersign([...REPLAY, "--json"], { cwd });
  const { calls, ...report } = JSON.parse(stdout);
  const held = calls.filter(({ outcome }) => outcome.is !== "free");
  expect(held.map((it) => `${it.conversation}.${it.call} ${it.outcome.askedBy}`)).toEqual([
    "1.4 not-refundable",
    "2.4 destination-changed",
    "3.4 not-eligible-for-compensation",
    "4.1 reservation-not-looked-up",
  ]);
  expect({ code, ...report }).toMatchObject({
    code: 0,
    conversations: 4,
    run: 9,
    wait: 4,
    refused: 0,
  });
});

test("the guide shows what the replay prints, also from a file that PowerShell wrote", async () => {
  const files = {
    "countersign.yaml": BUNDLE,
    "conversations.jsonl": Buffer.from(`\uFEFF${RECORDED}`, "utf16le"),
  };
  const { stdout } = await countersign(REPLAY, { cwd: await folderWith(files) });
  const [, shown] = /```text\n(\s+run .*?)```/s.exec(readFileSync("docs/guides/facts.md", "utf8"));
  for (const part of shown.split("…\n")) expect(stdout).toContain(part);
});

test("with no role every tool is hidden, and it says why that may be", async () => {
  const { stdout } = await countersign(REPLAY.slice(0, 3), { cwd });
  expect(stdout).toContain(
    "13 would be refused.\nEvery tool is hidden from this user. Check --roles",
  );
});

test.for([
  [[...REPLAY, "--roles", "suport"], 'no role "suport"; did you mean "support"?'],
  [[...REPLAY, "--agent", "desk"], 'no agent "desk"'],
  [[...REPLAY, "--now", "May"], "--now: must be a time with its zone"],
  [[...REPLAY, "countersign.yaml"], "name the bundle with --bundle"],
  [["test", "--roles", "support"], "--roles needs --conversations"],
  [["test", "--conversations", "README.md"], "README.md: it is neither JSON nor JSON Lines"],
  [["explain", "--tool", "think", "--results", '[{"tool":"thnik"}]'], 'did you mean "think"?'],
])("%j is refused: %s", async ([args, cause]) => {
  const { code, stderr } = await countersign(args, { cwd });
  expect([code === 0, stderr]).toEqual([false, expect.stringContaining(cause)]);
});

test("diff lists the recorded calls that a new bundle decides otherwise", async () => {
  const next = BUNDLE.replace('duration("24h")', 'duration("720h")');
  const folder = await folderWith({ old: BUNDLE, next, "conversations.jsonl": RECORDED });
  const { stdout } = await countersign(["diff", "old", "next", ...REPLAY.slice(1)], {
    cwd: folder,
  });
  expect(stdout).toContain(
    'cancel_reservation, conversation 1, call 4: {"reservation_id":"DEMO02"}\n    was  asks the requester\n    now  free\n1 would change, 12 would not.',
  );
});

test("explain says which result each fact is", async () => {
  const output = { reservation_id: "A", cabin: "business", flights: [] };
  const results = JSON.stringify([{ tool: "get_reservation_details", output, age: "1h" }]);
  const call = ["--tool", "cancel_reservation", "--input", '{"reservation_id":"A"}'];
  const { stdout } = await countersign(["explain", ...AS_DESK, ...call, "--results", results], {
    cwd,
  });
  expect(stdout).toContain(
    "reservation: the result of get_reservation_details at 2024-05-15T19:00:00.000Z",
  );
  expect(stdout).toContain(
    "toBasic: absent: there is no current result of update_reservation_flights",
  );
  expect(stdout).toMatch(/\nFree: /);
});
