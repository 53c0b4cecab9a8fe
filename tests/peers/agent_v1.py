"""A2A 1.0 echo agent (a2a-sdk 1.x): JSON-RPC at /, REST under /rest, and gRPC on a port of its own.

Listens on a free port and prints its URL. Completes each task with one artifact whose data
part describes the parts received.
A text part "wait:N" keeps the task working for N seconds; "ask" leaves it input-required.
"""

import argparse
import asyncio
import hashlib
import json
import socket
from pathlib import Path

import httpx
import uvicorn
from a2a.helpers import new_data_part, new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import (
    BasePushNotificationSender,
    InMemoryPushNotificationConfigStore,
    InMemoryTaskStore,
    TaskUpdater,
)
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Part, TaskState
from google.protobuf.json_format import MessageToDict
from starlette.applications import Starlette


def describe(part):
    content = part.WhichOneof("content")
    fields = {
        "kind": "file" if content in ("raw", "url") else content,
        "mediaType": part.media_type or None,
        "filename": part.filename or None,
        "sha256": hashlib.sha256(part.raw).hexdigest() if content == "raw" else None,
        "metadata": MessageToDict(part.metadata) or None,
        "url": part.url if content == "url" else None,
        "text": part.text if content == "text" else None,
        "data": MessageToDict(part.data) if content == "data" else None,
    }
    return {key: value for key, value in fields.items() if value is not None}


class Echo(AgentExecutor):
    def __init__(self, args):
        self.says, self.pause, self.log, self.keep = args.says, args.pause, args.log, args.keep
        self.gate, self.tokens, self.fetches = args.gate, args.tokens, args.fetch

    async def execute(self, context, event_queue):
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        text = context.get_user_input()
        if text == "ask":
            return await task.requires_input()
        if text.startswith("wait:"):
            await asyncio.sleep(float(text.removeprefix("wait:").split()[0]))
        while self.gate and not self.gate.exists():
            await asyncio.sleep(0.02)
        for part in context.message.parts if self.fetches else []:
            if part.url:
                async with httpx.AsyncClient(trust_env=False, timeout=120) as http:
                    part.raw = (await http.get(part.url)).raise_for_status().content
        report = {"parts": [describe(part) for part in context.message.parts]}
        usage = {"usage": {"tokens": self.tokens}} if self.tokens else None
        await task.add_artifact([new_data_part(report)], name="echo", last_chunk=True, metadata=usage)
        if self.log:
            print(json.dumps(report), file=self.log, flush=True)
        for part in context.message.parts if self.keep else []:
            (self.keep / part.filename).write_bytes(part.raw)
        for at in range(0, len(self.says), 3):
            await asyncio.sleep(self.pause)
            token = self.says[at : at + 3]
            parts = [Part(text=token)]
            await task.update_status(TaskState.TASK_STATE_WORKING, task.new_agent_message(parts))
            await task.add_artifact(parts, artifact_id="said", append=at > 0)
        await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tls", nargs=2, metavar=("CERT", "KEY"), default=(None, None))
    parser.add_argument("--input-modes", default="text/plain", help="comma-separated media types")
    parser.add_argument("--strict", action="store_true", help="refuse undeclared media types")
    parser.add_argument("--compat", action="store_true", help="also serve 0.3 JSON-RPC")
    parser.add_argument("--says", default="", help="text to stream in tokens, as statuses and as an artifact")
    parser.add_argument("--pause", type=float, default=0, help="seconds before each token")
    parser.add_argument("--keep", type=Path, help="a folder for the files received")
    parser.add_argument("--log", type=argparse.FileType("a"), help="a file for the parts received")
    parser.add_argument("--only", choices=["JSONRPC", "HTTP+JSON", "GRPC"], help="offer one binding")
    parser.add_argument("--gate", type=Path, help="a file that a task waits for")
    parser.add_argument("--tokens", type=int, help="the usage to report")
    parser.add_argument("--fetch", action="store_true", help="fetch parts that come by URL")
    asyncio.run(serve(parser.parse_args()))


def grpc_server():
    import grpc

    server = grpc.aio.server()
    return server, server.add_insecure_port("127.0.0.1:0")


async def serve(args):
    listener = socket.create_server(("127.0.0.1", 0))
    cert, key = args.tls
    base = f"{'https' if cert else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
    interfaces = [(f"{base}/", "JSONRPC", "1.0"), (f"{base}/rest", "HTTP+JSON", "1.0")]
    if args.compat:
        interfaces.append((f"{base}/", "JSONRPC", "0.3"))
    if args.only == "GRPC":
        server, port = grpc_server()
        interfaces.append((f"127.0.0.1:{port}", "GRPC", "1.0"))
    interfaces = [it for it in interfaces if args.only in (None, it[1])]
    card = AgentCard(
        name="echo-v1",
        description="Describes the parts it receives.",
        version="1.0.0",
        supported_interfaces=[
            AgentInterface(url=url, protocol_binding=binding, protocol_version=version)
            for url, binding, version in interfaces
        ],
        capabilities=AgentCapabilities(streaming=True, push_notifications=True),
        default_input_modes=args.input_modes.split(","),
        default_output_modes=["application/json"],
        skills=[AgentSkill(id="echo", name="Echo", description="Lists parts.", tags=["test"])],
    )
    webhooks = InMemoryPushNotificationConfigStore()
    handler = DefaultRequestHandler(
        Echo(args),
        InMemoryTaskStore(),
        card,
        validate_input_modes=args.strict,
        push_config_store=webhooks,
        push_sender=BasePushNotificationSender(httpx.AsyncClient(trust_env=False, timeout=120), webhooks),
    )
    if args.only == "GRPC":
        from a2a.server.request_handlers import GrpcHandler
        from a2a.types import a2a_pb2_grpc

        a2a_pb2_grpc.add_A2AServiceServicer_to_server(GrpcHandler(handler), server)
        await server.start()
    routes = [
        *create_agent_card_routes(card),
        *create_jsonrpc_routes(handler, "/", enable_v0_3_compat=args.compat),
        *create_rest_routes(handler, path_prefix="/rest"),
    ]
    config = uvicorn.Config(Starlette(routes=routes), log_level="warning", ssl_certfile=cert, ssl_keyfile=key)
    print(base, flush=True)
    await uvicorn.Server(config).serve([listener])


if __name__ == "__main__":
    main()
