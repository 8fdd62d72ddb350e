// Loaded into each service. Its standard input is a pipe from the parent, which closes however the
// parent ends, even by SIGKILL. The service then takes its whole process group with it.
import { isMainThread } from "node:worker_threads";

if (isMainThread) {
  process.stdin.on("end", () => process.kill(-process.pid, "SIGKILL"));
  process.stdin.resume().unref();
}
