"""A2A 1.0 client (a2a-sdk 1.x): sends a message, fetches the task, prints its artifact's data."""

import argparse
import asyncio
import json
import mimetypes
import sys
import time
import uuid
from pathlib import Path

import httpx
from a2a.client import ClientConfig, create_client
from a2a.types import GetTaskRequest, Message, Part, Role, SendMessageRequest, TaskState
from google.protobuf.json_format import MessageToDict

BINDINGS = {"jsonrpc": "JSONRPC", "rest": "HTTP+JSON"}


async def run(args):
    parts = []
    if args.text is not None or not args.file:
        parts.append(Part(text="hello" if args.text is None else args.text))
    for file in args.file:
        parts.append(Part(raw=file.read_bytes(), media_type=mimetypes.guess_type(file)[0], filename=file.name))
    message = Message(message_id=str(uuid.uuid4()), role=Role.ROLE_USER, parts=parts)

    async with httpx.AsyncClient(timeout=900, trust_env=False) as http:
        config = ClientConfig(
            httpx_client=http, streaming=args.stream, supported_protocol_bindings=[BINDINGS[args.binding]]
        )
        client = await create_client(args.url, config)
        events, seconds = [], []
        async for event in client.send_message(SendMessageRequest(message=message)):
            events.append(event)
            seconds.append(time.monotonic())
        if not events or not events[0].HasField("task"):
            sys.exit("the reply did not begin with a task")
        if args.stream and events[-1].status_update.status.state != TaskState.TASK_STATE_COMPLETED:
            sys.exit("the stream did not end with a completed status")
        task = await client.get_task(GetTaskRequest(id=events[0].task.id))

    if task.status.state != TaskState.TASK_STATE_COMPLETED:
        sys.exit(f"task is {TaskState.Name(task.status.state)}")
    if args.all:
        events = [MessageToDict(it) for it in events]
        return print(json.dumps({"events": events, "seconds": seconds, "task": MessageToDict(task)}))
    print(json.dumps(MessageToDict(task.artifacts[0].parts[0].data), sort_keys=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="base URL of the agent; may have a path prefix")
    parser.add_argument("--stream", action="store_true")
    parser.add_argument("--file", type=Path, action="append", default=[])
    parser.add_argument("--text")
    parser.add_argument("--all", action="store_true", help="print every event, and the whole task")
    parser.add_argument("--binding", choices=BINDINGS, default="jsonrpc")
    asyncio.run(run(parser.parse_args()))


if __name__ == "__main__":
    main()
