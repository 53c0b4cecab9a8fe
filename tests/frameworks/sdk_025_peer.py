"""An agent on a2a-sdk 0.2.5, whose card states no version. Usage: sdk_025_peer.py serve PORT"""

import itertools
import sys

import uvicorn
from a2a.server.agent_execution import AgentExecutor
from a2a.server.apps import A2AStarletteApplication
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCapabilities, AgentCard
from a2a.utils import new_agent_text_message


class Counter(AgentExecutor):
    numbers = itertools.count(1)

    async def execute(self, context, event_queue):
        event_queue.enqueue_event(new_agent_text_message(f"message {next(self.numbers)}"))

    async def cancel(self, context, event_queue):
        raise NotImplementedError


port = int(sys.argv[2])
card = AgentCard(
    name="counter",
    description="Counts its messages.",
    url=f"http://127.0.0.1:{port}/",
    version="1",
    capabilities=AgentCapabilities(),
    defaultInputModes=["text"],
    defaultOutputModes=["text"],
    skills=[],
)
app = A2AStarletteApplication(card, DefaultRequestHandler(Counter(), InMemoryTaskStore()))
uvicorn.run(app.build(), host="127.0.0.1", port=port)
