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
from a2a.types import (
    GetTaskRequest,
    ListTaskPushNotificationConfigsRequest,
    Message,
    Part,
    Role,
    SendMessageRequest,
    SubscribeToTaskRequest,
    TaskState,
)
from a2a.utils.errors import A2AError
from google.protobuf.json_format import MessageToDict

BINDINGS = {"jsonrpc": "JSONRPC", "rest": "HTTP+JSON", "grpc": "GRPC"}


def channel(address):
    import grpc

    return grpc.aio.insecure_channel(address.removeprefix("http://"), options=[("grpc.enable_http_proxy", 0)])


async def watch(client, message, url):
    """Starts a task with a webhook, and prints the task's id and the configurations that it reads back."""
    request = SendMessageRequest(message=message)
    request.configuration.return_immediately = True
    config = request.configuration.task_push_notification_config
    config.url, config.token = url, "mine"
    config.authentication.scheme, config.authentication.credentials = "Bearer", "open-sesame"
    (event,) = [event async for event in client.send_message(request)]
    listing = ListTaskPushNotificationConfigsRequest(task_id=event.task.id)
    configs = (await client.list_task_push_notification_configs(listing)).configs
    print(json.dumps({"task": event.task.id, "configs": [MessageToDict(it) for it in configs]}))


async def fail(client):
    """Prints the class of the error for a task that does not exist, in a plain call and in a stream."""
    errors = []
    for call in client.get_task(GetTaskRequest(id="none")), anext(client.subscribe(SubscribeToTaskRequest(id="none"))):
        try:
            await call
        except A2AError as error:
            errors.append(type(error).__name__)
    print(json.dumps(errors))


async def run(args):
    parts = []
    if args.text is not None or not args.file:
        parts.append(Part(text="hello" if args.text is None else args.text))
    for file in args.file:
        parts.append(Part(raw=file.read_bytes(), media_type=mimetypes.guess_type(file)[0], filename=file.name))
    message = Message(message_id=str(uuid.uuid4()), role=Role.ROLE_USER, parts=parts)

    async with httpx.AsyncClient(timeout=900, trust_env=False) as http:
        config = ClientConfig(
            httpx_client=http,
            grpc_channel_factory=channel,
            streaming=args.stream,
            supported_protocol_bindings=[BINDINGS[args.binding]],
        )
        client = await create_client(args.url, config)
        if args.webhook:
            return await watch(client, message, args.webhook)
        if args.fail:
            return await fail(client)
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
    parser.add_argument("--webhook", help="a URL for notifications, in place of waiting")
    parser.add_argument("--fail", action="store_true", help="ask for a task that does not exist")
    asyncio.run(run(parser.parse_args()))


if __name__ == "__main__":
    main()
