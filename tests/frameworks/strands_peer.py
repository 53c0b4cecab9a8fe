"""strands-agents[a2a]==1.70.0 on a scripted model. Usage: strands_peer.py serve PORT | call URL PNG"""

import sys
from pathlib import Path

from strands import Agent
from strands.agent.a2a_agent import A2AAgent
from strands.models.model import Model
from strands.multiagent.a2a import A2AServer


class Scripted(Model):
    def update_config(self, **_):
        pass

    def get_config(self):
        return {}

    async def structured_output(self, *_, **__):
        yield {}

    async def stream(self, messages, *_, **__):
        yield {"messageStart": {"role": "assistant"}}
        yield {"contentBlockStart": {"start": {}}}
        for word in ["saw", *(block.get("text") or "<image>" for block in messages[-1]["content"])]:
            yield {"contentBlockDelta": {"delta": {"text": f"{word} "}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "end_turn"}}


def agent(_):
    return Agent(model=Scripted(), name="strands", description="Says what it saw", callback_handler=None)


if sys.argv[1] == "serve":
    A2AServer(agent_factory=agent, host="127.0.0.1", port=int(sys.argv[2])).serve()
else:
    image = {"format": "png", "source": {"bytes": Path(sys.argv[3]).read_bytes()}}
    print(A2AAgent(endpoint=sys.argv[2])([{"text": "look"}, {"image": image}]))
