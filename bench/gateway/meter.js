// Wraps the Worker, and counts what Cloudflare would bill. GET /meter reads the counts and resets them.
import { env } from "cloudflare:workers";
import * as worker from "./worker.js";

const zero = () => ({
  workerRequests: 0,
  objectRequests: 0,
  socketMessages: 0,
  objectRows: 0,
  d1Queries: 0,
  d1Rows: 0,
  objectMs: 0,
});
let counts = zero();
let cursors = [];

/** Has `after` called with the result of each call of a method. */
function watch(target, method, after) {
  const original = target[method];
  target[method] = function (...args) {
    const result = original.apply(this, args);
    after(result, ...args);
    return result;
  };
}

const statement = Object.getPrototypeOf(env.DB.prepare(""));
for (const method of ["run", "all", "raw"]) {
  watch(statement, method, async (result) => {
    counts.d1Queries += 1;
    const rows = (await result).meta?.rows_written ?? 0;
    counts.d1Rows += rows;
  });
}

watch(Object.getPrototypeOf(env.DB), "batch", async (result) => {
  counts.d1Queries += 1;
  for (const { meta } of await result) counts.d1Rows += meta.rows_written;
});

function metered(Base) {
  class Metered extends Base {
    constructor(state, env) {
      const { storage } = state;
      watch(storage.sql, "exec", (cursor) => cursors.push(cursor));
      watch(storage.kv, "put", () => counts.objectRows++);
      watch(storage, "setAlarm", () => counts.objectRows++);
      super(state, env);

      // An object is billed while any of its work is under way.
      let busy = 0;
      let since = 0;
      const whileBusy = (work) => {
        if (busy++ === 0) since = Date.now();
        void Promise.allSettled([work]).then(() => {
          if (--busy === 0) counts.objectMs += Date.now() - since;
        });
      };
      watch(state, "waitUntil", (_, work) => whileBusy(work));
      this.onEvent = (work, name) => {
        counts[name === "webSocketMessage" ? "socketMessages" : "objectRequests"] += 1;
        whileBusy(work);
      };
    }
  }
  for (const name of Object.getOwnPropertyNames(Base.prototype)) {
    if (name === "constructor") continue;
    Metered.prototype[name] = function (...args) {
      const work = Base.prototype[name].apply(this, args);
      this.onEvent(work, name);
      return work;
    };
  }
  return Metered;
}

export const Conversation = metered(worker.Conversation);
export const Tenant = metered(worker.Tenant);

export default {
  fetch(request, env, context) {
    if (new URL(request.url).pathname !== "/meter") {
      counts.workerRequests += 1;
      return worker.default.fetch(request, env, context);
    }
    for (const { rowsWritten } of cursors) counts.objectRows += rowsWritten;
    const read = counts;
    [counts, cursors] = [zero(), []];
    return Response.json(read);
  },
};
