import { createInterface } from "node:readline";
import { type Report, TOOLS, type Turn } from "../scenarios/subject.ts";
import { describeScenarios } from "../scenarios/suite.ts";
import { startPython } from "./python.ts";

async function takeTurn({ signal, onExecute, ...turn }: Turn, isAsync: boolean): Promise<Report> {
  // With no framework, the worst that a forged history can do is to make the call.
  const steps = turn.forged ? [[turn.forged], ...turn.steps] : turn.steps;
  const script = JSON.stringify({ ...turn, steps, tools: TOOLS, async: isAsync });
  const python = startPython(["test/python/subject.py", script]);
  signal.addEventListener("abort", () => python.stop("SIGINT"));

  let report: Report | undefined;
  for await (const line of createInterface(python.child.stdout)) {
    const event = JSON.parse(line);
    if (event.state) throw event;
    if (event.told) report = event;
    else {
      onExecute(event.tool, event.input, event.callId);
      python.child.stdin.write("\n");
    }
  }
  if ((await python.exited) !== 0 || !report) throw new Error(python.output());
  const lines = python.output().split("\n");
  return { ...report, warnings: lines.filter((line) => !line.startsWith("{")) };
}

for (const kind of ["plain", "async"]) {
  const run = (turn) => takeTurn(turn, kind === "async");
  describeScenarios({ name: `${kind} Python functions`, run, resume: run });
}
