// Preloaded into Portkey's gateway, which has no setting for the address that it listens on.
import { Server } from "node:net";

const { listen } = Server.prototype;

Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, port, "127.0.0.1", ...rest.filter((it) => typeof it === "function"));
};
