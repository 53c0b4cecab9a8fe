"""fasta2a[pydantic-ai]==2.1.1, with httpx, on a scripted model. Usage: fasta2a_peer.py serve PORT | call URL PNG

Its client sends 0.3's method names with 1.0's shapes, and expects those shapes back. Its agent's timestamps have no zone.
"""

import asyncio
import base64
import sys
import uuid
from pathlib import Path

import uvicorn
from fasta2a.client import A2AClient
from fasta2a.pydantic_ai import agent_to_a2a
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel


def saw(messages):
    contents = [part.content if isinstance(part.content, list) else [part.content] for part in messages[-1].parts]
    return "saw " + " ".join(item if isinstance(item, str) else "<image>" for content in contents for item in content)


async def stream(messages, _):
    yield saw(messages)


async def call(url, png):
    client = A2AClient(url)
    parts = [{"text": "look"}, {"raw": base64.b64encode(Path(png).read_bytes()).decode(), "media_type": "image/png"}]
    sent = await client.send_message({"role": "user", "parts": parts, "message_id": str(uuid.uuid4())})
    await asyncio.sleep(1)
    print((await client.get_task(sent["result"]["task"]["id"]))["result"]["artifacts"])


if sys.argv[1] == "serve":
    model = FunctionModel(lambda messages, _: ModelResponse(parts=[TextPart(saw(messages))]), stream_function=stream)
    uvicorn.run(
        agent_to_a2a(Agent(model), name="fasta2a", url=f"http://127.0.0.1:{sys.argv[2]}"),
        host="127.0.0.1",
        port=int(sys.argv[2]),
    )
else:
    asyncio.run(call(*sys.argv[2:]))
