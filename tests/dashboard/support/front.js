// A reverse proxy before the admin listener, under a path prefix, that a test can make misbehave.

import { once } from "node:events";
import { createServer, request } from "node:http";
import { onEnd } from "./processes.js";

const PREFIX = "/tools/modalgate";

/** Its `intercept(url, response)` may wait, and gives true if it has answered by itself. */
export async function startFront(admin) {
  const front = { intercept: () => false };
  const server = createServer(async (incoming, response) => {
    const { method, headers, url } = incoming;
    if (!url.startsWith(`${PREFIX}/`)) return response.writeHead(404).end();
    const path = url.slice(PREFIX.length);
    if (await front.intercept(path, response)) return;
    const outgoing = request(admin + path, { method, headers }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    });
    incoming.pipe(outgoing.on("error", () => response.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onEnd(() => server.close().closeAllConnections());
  front.admin = `http://127.0.0.1:${server.address().port}${PREFIX}`;
  return front;
}

export function badGateway(response) {
  response.writeHead(502, { "content-type": "text/html" });
  response.end("<html><body><h1>502 Bad Gateway</h1></body></html>");
  return true;
}
