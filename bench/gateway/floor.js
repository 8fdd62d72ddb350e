// The least that a Worker could do for each job that the gateway is measured on.
import { DurableObject } from "cloudflare:workers";

export class Floor extends DurableObject {
  constructor(state, env) {
    super(state, env);
    state.storage.sql.exec("CREATE TABLE IF NOT EXISTS calls (body TEXT)");
  }

  write(body) {
    this.ctx.storage.sql.exec("INSERT INTO calls VALUES (?)", body);
    return { status: "allowed" };
  }

  isAllowed() {
    return true;
  }

  fetch() {
    const [client, server] = Object.values(new WebSocketPair());
    this.ctx.acceptWebSocket(server);
    return new Response(null, { status: 101, webSocket: client });
  }

  /** Sends each event of the backend's reply to the socket, unread. */
  async webSocketMessage(socket, body) {
    const reply = await fetch(this.env.BACKEND_URL, {
      method: "POST",
      body: JSON.stringify({ message: JSON.parse(body).text }),
    });
    const decoder = new TextDecoder();
    let rest = "";
    for await (const chunk of reply.body) {
      const events = (rest + decoder.decode(chunk, { stream: true })).split("\n\n");
      rest = events.pop();
      for (const event of events) socket.send(event.slice("data: ".length));
    }
  }
}

/** Pipes a provider's stream. With a key, it first makes one hop, which reads and writes nothing. */
async function proxyModel(request, env) {
  const key = request.headers.get("Authorization");
  if (key) await env.FLOOR.getByName(key).isAllowed();
  return fetch(`${env.BACKEND_URL}/chat/completions`, { method: "POST", body: request.body });
}

export default {
  async fetch(request, env) {
    if (request.url.endsWith("/chat/completions")) return proxyModel(request, env);
    const object = env.FLOOR.getByName(request.headers.get("Authorization"));
    if (request.headers.has("Upgrade")) return object.fetch(request);
    return Response.json(await object.write(await request.text()));
  },
};
