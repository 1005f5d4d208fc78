// The suite's servers would listen on every address.
const { Server } = require("node:net");
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  if (port !== 0 || typeof rest[0] === "string") return listen.call(this, port, ...rest);
  // A handle is bound at once. With a host name, `address()` would be null until a look-up has finished.
  return listen.call(this, require("node:net")._createServerHandle("127.0.0.1", 0, 4), ...rest);
};
