// Wraps the metered Worker in a clock that can be moved. POST /advance?ms=N moves it, and fires the
// alarms that fall due on the way, each at its own time.
import * as metered from "./meter.js";

const realNow = Date.now;
let offsetMs = 0;
Date.now = () => realNow() + offsetMs;

/** By object id: when its alarm is set for, and the binding that reaches it. */
const alarms = new Map();
let starts = 0;

function withMovableAlarm(Base, binding) {
  return class extends Base {
    constructor(state, env) {
      const id = state.id.toString();
      state.storage.getAlarm = async () => alarms.get(id)?.at ?? null;
      state.storage.setAlarm = async (at) => void alarms.set(id, { at, binding });
      state.storage.deleteAlarm = async () => void alarms.delete(id);
      super(state, env);
      starts += 1;
    }

    fireAlarm() {
      return this.alarm();
    }
  };
}

export const Conversation = withMovableAlarm(metered.Conversation, "CONVERSATIONS");
export const Tenant = withMovableAlarm(metered.Tenant, "TENANTS");

async function advance(env, ms) {
  const until = Date.now() + ms;
  for (;;) {
    const [due] = [...alarms]
      .filter(([, { at }]) => at <= until)
      .sort(([, a], [, b]) => a.at - b.at);
    offsetMs += Math.max((due ? due[1].at : until) - Date.now(), 0);
    if (!due) return;
    const [id, { binding }] = due;
    alarms.delete(id);
    await env[binding].get(env[binding].idFromString(id)).fireAlarm();
  }
}

export default {
  async fetch(request, env, context) {
    const { pathname, searchParams } = new URL(request.url);
    if (pathname !== "/advance") return metered.default.fetch(request, env, context);
    await advance(env, Number(searchParams.get("ms")));
    return Response.json({ starts });
  },
};
