"""What the benchmarks share: a running proxy, a simple agent, and Markdown tables."""

import argparse
import json
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "host/src/samples"
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def absolute(path: str) -> str:
    return str(Path(path).resolve())


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("binary", type=absolute, help="an optimised build of modalgate")
    return parser


def call(parts: list[dict[str, str]], method: str = "SendMessage") -> bytes:
    message = {"messageId": "m", "role": "ROLE_USER", "parts": parts}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": message}}).encode()


@contextmanager
def running(*command: str, folder: Path | None = None) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.terminate()


@dataclass
class Proxy:
    url: str
    admin: str
    folder: Path
    pid: int

    def send(self, part: dict[str, str]) -> tuple[str, str]:
        """Gives the policy that decided, and the text that the agent got."""
        policy, got = self.echo(part)
        return policy, got["text"]

    def echo(self, part: dict[str, str]) -> tuple[str, dict[str, str]]:
        """The same with the whole part."""
        with HTTP.open(f"{self.url}/agents/a", call([part])) as reply:
            response = json.load(reply)
            if error := response.get("error"):
                raise SystemExit(error["message"])
            return reply.headers["Modalgate-Policy"], response["result"]["message"]["parts"][0]


@contextmanager
def serve(binary: str, config: str, files: dict[str, bytes] | None = None) -> Iterator[Proxy]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, content in {"modalgate.toml": config.encode(), **(files or {})}.items():
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_bytes(content)
        command = [binary, "serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0", "--log-format=json"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE) as process:
            assert process.stderr
            reader = threading.Thread(target=process.stderr.readlines)
            try:
                listening = next(line for line in map(json.loads, process.stderr) if "traffic" in line)
                reader.start()
                yield Proxy(listening["traffic"], listening["admin"], folder, process.pid)
            finally:
                process.terminate()
                if reader.is_alive():
                    reader.join()


class Echo(BaseHTTPRequestHandler):
    """Answers every call with its own message, and has no card."""

    def do_POST(self) -> None:
        params = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["params"]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": 1, "result": params}).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def echo_agent(*modes: str) -> Iterator[str]:
    """Gives the table of an agent that takes text and these `modes`, for a configuration."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as agent:
        threading.Thread(target=agent.serve_forever, daemon=True).start()
        yield f"[agents.a]\nurl = 'http://127.0.0.1:{agent.server_port}'\ninput_modes = {list(modes)}\n"


def seconds(work: Callable[[T], object], argument: T) -> float:
    started = time.perf_counter()
    work(argument)
    return time.perf_counter() - started


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))
