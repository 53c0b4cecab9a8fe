"""Serves a function from parts to text as an A2A agent, on the official SDK."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Part
from starlette.applications import Starlette


@dataclass
class Agent(AgentExecutor):
    name: str
    description: str
    # Those that it takes beside text.
    media_types: list[str]
    answer: Callable[[Sequence[Part]], str]

    def application(self, url: str) -> Starlette:
        card = AgentCard(
            name=self.name,
            description=self.description,
            version="1.0.0",
            supported_interfaces=[AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")],
            capabilities=AgentCapabilities(streaming=True),
            default_input_modes=["text/plain", *self.media_types],
            default_output_modes=["text/plain"],
            skills=[AgentSkill(id=self.name, name=self.name, description=self.description, tags=["support"])],
        )
        handler = DefaultRequestHandler(self, InMemoryTaskStore(), card)
        return Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = _updater(context, event_queue)
        await task.start_work()
        try:
            answer = await asyncio.to_thread(self.answer, context.message.parts)
        except Exception as error:  # noqa: BLE001 - whatever failed, the caller is told why
            await task.failed(task.new_agent_message([new_text_part(f"{type(error).__name__}: {error}")]))
        else:
            await task.add_artifact([new_text_part(answer)], last_chunk=True)
            await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await _updater(context, event_queue).cancel()


def _updater(context: RequestContext, event_queue: EventQueue) -> TaskUpdater:
    assert context.task_id and context.context_id
    return TaskUpdater(event_queue, context.task_id, context.context_id)
