"""Loads the three agents' models, and serves the agents."""

import socket
import threading
from collections.abc import Sequence
from pathlib import Path

import uvicorn
from a2a.types import Part

from . import lead, specialists
from .agent import Agent
from .endpoint import Endpoint
from .local import LanguageModel, VisionModel, Whisper
from .models import Setting


def assemble(settings: dict[str, Setting], reasoner: str) -> list[Agent]:
    voice, vision, text = settings["voice"], settings["vision"], settings["text"]
    reason: lead.Reasoner = lead.by_rules
    if reasoner == "model":
        reason = lead.by_model(Endpoint(text) if text.url else LanguageModel(text.model))
    return [
        lead.lead(reason),
        specialists.voice(Endpoint(voice) if voice.url else Whisper(voice.model)),
        specialists.vision(Endpoint(vision) if vision.url else VisionModel(vision.model)),
    ]


def warm_up(agents: Sequence[Agent], media: Path) -> None:
    """A model's first answer is slow, which would count against whichever policy came first."""
    clip, picture = (min(media.glob(pattern)).read_bytes() for pattern in ("*.wav", "*.png"))
    parts = [Part(text="Hello."), Part(raw=clip, media_type="audio/wav"), Part(raw=picture, media_type="image/png")]
    for agent, part in zip(agents, parts, strict=True):
        agent.answer([part])


def serve(agent: Agent, port: int) -> str:
    """Serves until the process ends, and gives the agent's URL."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise SystemExit(f"cannot listen on port {port}: {error.strerror}; choose another with --port") from None
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    server = uvicorn.Server(uvicorn.Config(agent.application(url), log_level="warning"))
    threading.Thread(target=server.run, args=([listener],), daemon=True).start()
    return url
