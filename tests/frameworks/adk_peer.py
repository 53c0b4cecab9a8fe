"""google-adk[a2a]==2.17.1 on a scripted model. Usage: adk_peer.py serve PORT | call URL PNG"""

import asyncio
import sys
from pathlib import Path

import uvicorn
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types


class Scripted(BaseLlm):
    model: str = "scripted"

    async def generate_content_async(self, request, stream=False):
        saw = " ".join(part.text or "<image>" for part in request.contents[-1].parts)
        yield LlmResponse(content=types.Content(role="model", parts=[types.Part(text=f"saw {saw}")]))


async def call(url, png):
    runner = InMemoryRunner(
        agent=RemoteA2aAgent(name="remote", agent_card=f"{url}/.well-known/agent-card.json"), app_name="app"
    )
    session = await runner.session_service.create_session(app_name="app", user_id="user")
    parts = [types.Part(text="look"), types.Part.from_bytes(data=Path(png).read_bytes(), mime_type="image/png")]
    async for event in runner.run_async(
        user_id="user", session_id=session.id, new_message=types.Content(role="user", parts=parts)
    ):
        print(event.error_message or "".join(part.text or "" for part in event.content and event.content.parts or []))


if sys.argv[1] == "serve":
    address = {"host": "127.0.0.1", "port": int(sys.argv[2])}
    uvicorn.run(to_a2a(LlmAgent(name="adk", model=Scripted(), description="Says what it saw"), **address), **address)
else:
    asyncio.run(call(*sys.argv[2:]))
