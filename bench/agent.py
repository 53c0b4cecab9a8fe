"""An agent that costs as little as it can: it reads a whole call, and answers as its path says.

/small gives a short task, /echo the call's own message, and /stream one event and then silence.
/uuid is /small with ids as real agents make them, which take more room and time. /tokens streams an artifact
in 100 chunks.
"""

import asyncio
import itertools
import json
import re
import resource
from typing import cast
from uuid import uuid4

CARD = json.dumps({"name": "bench", "defaultInputModes": ["text/plain", "audio/wav", "image/png"]}).encode()
TASK = b'{"jsonrpc":"2.0","id":1,"result":{"task":{"id":"t%d","contextId":"c%d","status":{"state":"TASK_STATE_%s"}}}}'
UUID_TASK = TASK.replace(b"t%d", b"%s").replace(b"c%d", b"%s")
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
STREAM = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: %s\n\n"
CHUNK = (
    b'data: {"jsonrpc":"2.0","id":1,"result":{"artifactUpdate":{"taskId":"t0","contextId":"c0","append":true,'
    b'"artifact":{"artifactId":"a","parts":[{"text":"some words "}]}}}}\n\n'
)
TOKENS = b"data: %s\n\n" % (TASK % (0, 0, b"WORKING")) + CHUNK * 100
NUMBERS = itertools.count()


class Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.head = b""
        self.body: list[bytes] = []
        self.missing: int | None = None

    def data_received(self, data: bytes) -> None:
        if self.missing is None:
            self.head, found, data = (self.head + data).partition(b"\r\n\r\n")
            if not found:
                return
            length = re.search(rb"(?i)content-length: (\d+)", self.head)
            self.missing = int(length[1]) if length else 0
        self.missing -= len(data)
        self.body.append(data)
        if self.missing == 0:
            self.transport.write(self.answer())
            self.head, self.body, self.missing = b"", [], None

    def answer(self) -> bytes:
        number = next(NUMBERS)
        if self.head.startswith(b"POST /stream"):
            return STREAM % (TASK % (number, number, b"WORKING"))
        if self.head.startswith(b"POST /tokens"):
            return HEAD.replace(b"application/json", b"text/event-stream") % len(TOKENS) + TOKENS
        if self.head.startswith(b"POST /echo"):
            reply = b"".join(self.body).replace(b'"method": "SendMessage", "params"', b'"result"', 1)
        elif self.head.startswith(b"POST /uuid"):
            reply = UUID_TASK % (str(uuid4()).encode(), str(uuid4()).encode(), b"COMPLETED")
        else:
            reply = CARD if self.head.startswith(b"GET") else TASK % (number, number, b"COMPLETED")
        return HEAD % len(reply) + reply


async def main() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
