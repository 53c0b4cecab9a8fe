"""A2A 0.3 client (a2a-sdk 0.3.x): sends a message, fetches the task, prints its artifact's data."""

import argparse
import asyncio
import base64
import json
import mimetypes
import sys
import uuid
from pathlib import Path

import httpx
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.types import (
    FilePart,
    FileWithBytes,
    GetTaskPushNotificationConfigParams,
    Message,
    Part,
    PushNotificationAuthenticationInfo,
    PushNotificationConfig,
    Role,
    TaskQueryParams,
    TaskState,
    TextPart,
)


async def watch(http, card, message, url):
    """Starts a task with a webhook, and prints the task's id and the configuration that it reads back."""
    authentication = PushNotificationAuthenticationInfo(schemes=["Bearer"], credentials="open-sesame")
    webhook = PushNotificationConfig(url=url, token="mine", authentication=authentication)
    config = ClientConfig(httpx_client=http, streaming=False, polling=True, push_notification_configs=[webhook])
    client = ClientFactory(config).create(card)
    ((task, _),) = [event async for event in client.send_message(message)]
    read = await client.get_task_callback(GetTaskPushNotificationConfigParams(id=task.id))
    print(json.dumps({"task": task.id, "configs": [read.push_notification_config.model_dump(mode="json")]}))


async def run(args):
    parts = []
    if args.text is not None or not args.file:
        parts.append(Part(root=TextPart(text="hello" if args.text is None else args.text)))
    for path in args.file:
        encoded = base64.b64encode(path.read_bytes()).decode()
        file = FileWithBytes(bytes=encoded, mime_type=mimetypes.guess_type(path)[0], name=path.name)
        parts.append(Part(root=FilePart(file=file)))
    message = Message(message_id=str(uuid.uuid4()), role=Role.user, parts=parts)

    async with httpx.AsyncClient(timeout=900, trust_env=False) as http:
        card = await A2ACardResolver(http, args.url).get_agent_card()
        if args.webhook:
            return await watch(http, card, message, args.webhook)
        client = ClientFactory(ClientConfig(httpx_client=http, streaming=args.stream)).create(card)
        events = [event async for event in client.send_message(message)]
        if not events or isinstance(events[-1], Message):
            sys.exit("the reply was not a task")
        task, update = events[-1]
        if args.stream and not getattr(update, "final", False):
            sys.exit("the stream did not end with a final status")
        task = await client.get_task(TaskQueryParams(id=task.id))

    if task.status.state != TaskState.completed:
        sys.exit(f"task is {task.status.state.value}")
    if args.all:
        updates = [(update or task).model_dump(mode="json") for task, update in events]
        return print(json.dumps({"events": updates, "task": task.model_dump(mode="json")}))
    print(json.dumps(task.artifacts[0].parts[0].root.data, sort_keys=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="base URL of the agent; may have a path prefix")
    parser.add_argument("--stream", action="store_true")
    parser.add_argument("--file", type=Path, action="append", default=[])
    parser.add_argument("--text")
    parser.add_argument("--all", action="store_true", help="print every event, and the whole task")
    parser.add_argument("--webhook", help="a URL for notifications, in place of waiting")
    asyncio.run(run(parser.parse_args()))


if __name__ == "__main__":
    main()
