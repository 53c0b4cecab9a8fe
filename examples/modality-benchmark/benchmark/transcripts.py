"""Records the text that modalgate makes of each file, and plays it back.

A caption takes seconds, and each test file is sent many times. So the built-in transcoders run once for each file, and
the evaluations get that same text from an OpenAI-compatible endpoint.
"""

import base64
import email
import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

from a2a.types import Part
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from desk.agent import Agent

from . import FOLDER
from .command import modalgate, read_rows, write_rows
from .items import Task


class Transcripts:
    """A folder of texts, each named after the SHA-256 of its file."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder

    def read(self, digest: str) -> str:
        return (self.folder / digest).read_text("utf-8")

    def _write(self, digest: str, text: str) -> None:
        unfinished = self.folder / "unfinished"
        unfinished.write_text(text, "utf-8")
        unfinished.replace(self.folder / digest)

    def record(self, task: Task) -> None:
        """Sends the files that have no text yet to the recorder, which must be served."""
        missing = {item.digest: item.file for item in task.items if not (self.folder / item.digest).exists()}
        if not missing:
            return
        rows = [{"id": key, "parts": [{"file": str(file)}], "expected": "recorded"} for key, file in missing.items()]
        with tempfile.TemporaryDirectory() as scratch:
            tasks = write_rows(Path(scratch, "tasks.jsonl"), rows)
            config = FOLDER / ("read.toml" if task.name == "screenshot" else "transcribe.toml")
            modalgate("eval", "run", tasks, "--config", config, "--policy=text-bottleneck", "--out", scratch)
            for row in read_rows(Path(scratch, "text-bottleneck.jsonl")):
                if row["error"]:
                    raise SystemExit(f"cannot transcode {missing[row['id']]}: {row['error']['message']}")

    def recorder(self) -> Agent:
        def save(parts: Sequence[Part]) -> str:
            (part,) = parts
            self._write(part.metadata["modalgate"]["sha256"], part.text)
            return "recorded"

        return Agent("recorder", "Records the text that it is sent.", [], save)

    def endpoint(self) -> Starlette:
        def text_of(content: bytes) -> str:
            return self.read(hashlib.sha256(content).hexdigest())

        async def transcribe(request: Request) -> JSONResponse:
            header = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
            form = email.message_from_bytes(header + await request.body())
            (clip,) = (field.get_payload(decode=True) for field in form.walk() if field.get_filename())
            assert isinstance(clip, bytes)
            return JSONResponse({"text": text_of(clip)})

        async def describe(request: Request) -> JSONResponse:
            blocks = (await request.json())["messages"][-1]["content"]
            (url,) = (block["image_url"]["url"] for block in blocks if block["type"] == "image_url")
            message = {"role": "assistant", "content": text_of(base64.b64decode(url.partition(",")[2]))}
            return JSONResponse({"choices": [{"message": message, "finish_reason": "stop"}]})

        return Starlette(
            routes=[
                Route("/audio/transcriptions", transcribe, methods=["POST"]),
                Route("/chat/completions", describe, methods=["POST"]),
            ]
        )
