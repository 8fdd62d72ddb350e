import { afterAll, beforeAll, expect, test } from "vitest";
import { AIRLINE_TOOLS, airlineBundle, RESERVATION } from "../support/airline.ts";
import { axeViolations, type ConsoleSite, NARROW, startConsole } from "../support/console.ts";
import { newChat } from "../support/shop.ts";

let site: ConsoleSite;
beforeAll(async () => {
  const facts = { reservation: RESERVATION, note: { from: "add_note" } };
  const tools = AIRLINE_TOOLS.map((it) => (it.facts ? { ...it, facts } : it));
  const assistant = { attach: { secret: "BACKEND_KEY" }, tools };
  site = await startConsole({ bundle: airlineBundle({ assistant }) });
});
afterAll(() => site?.stop());

test.for([undefined, NARROW])(
  "an approver sees each fact with its tool and its age, in %j",
  async (size) => {
    const chat = await newChat(site.gateway);
    const run = await chat.attach();
    const lookup = run.attempt("get_reservation", { id: "A" });
    await lookup.ask();
    await lookup.report({ id: "A", cabin: "<b>economy</b>" });
    await run.attempt("cancel_reservation", { id: "A" }, { facts: { fee: 25 } }).ask();

    const page = await site.open(chat.who, "#/inbox", size);
    await page.getByRole("button", { name: "Allow" }).waitFor();
    const panels = await page.getByRole("figure").allInnerTexts();
    expect(panels.slice(1).map((it) => it.replace(/\s+/g, " "))).toEqual([
      "Facts, from the backend fee 25",
      'Fact: reservation, from get_reservation, under a minute ago id "A" cabin "<b>economy</b>"',
      "Facts with no current result note",
    ]);
    expect(await axeViolations(page)).toEqual([]);
  },
);
