"""Times reloads, transcoders and each language's policy, and prints Markdown tables.

It needs the models, tesseract and the toolchains that scripts/test installs.
"""

import argparse
import base64
import hashlib
import json
import statistics
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "host/src/demo/samples"
BUNDLED = (ROOT / "policies/dist/capability-only.wasm").read_bytes()
LANGUAGES = ["c", "rust", "go", "javascript", "typescript", "python"]
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Agent(BaseHTTPRequestHandler):
    """Answers every call at once, and has no card."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"jsonrpc": "2.0", "id": 1, "result": {}}')

    def log_message(self, format: str, *args: object) -> None:
        pass


class Proxy:
    def __init__(self, url: str, folder: Path) -> None:
        self.url = url
        self.folder = folder

    def send(self, part: dict[str, str]) -> str:
        """Gives the policy that decided."""
        message = {"messageId": "m", "role": "ROLE_USER", "parts": [part]}
        call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
        with HTTP.open(f"{self.url}/agents/a", json.dumps(call).encode()) as reply:
            if error := json.load(reply).get("error"):
                raise SystemExit(error["message"])
            return str(reply.headers["Modalgate-Policy"])

    def swap(self, component: bytes) -> None:
        """Writes over the live policy, and waits until the new one decides."""
        (self.folder / "policies/live.wasm").write_bytes(component)
        while self.send({"text": "hi"}) != f"live@{hashlib.sha256(component).hexdigest()[:12]}":
            time.sleep(0.01)


@contextmanager
def serve(binary: str) -> Iterator[Proxy]:
    with tempfile.TemporaryDirectory() as name, ThreadingHTTPServer(("127.0.0.1", 0), Agent) as agent:
        threading.Thread(target=agent.serve_forever, daemon=True).start()
        folder = Path(name)
        (folder / "policies").mkdir()
        (folder / "policies/live.wasm").write_bytes(BUNDLED)
        (folder / "modalgate.toml").write_text(
            f"[agents.a]\nurl = 'http://127.0.0.1:{agent.server_port}'\ninput_modes = []\npolicy = 'live'"
        )
        command = [binary, "serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0", "--log-format=json"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE) as process:
            assert process.stderr
            try:
                url = next(line["traffic"] for line in map(json.loads, process.stderr) if "traffic" in line)
                threading.Thread(target=process.stderr.readlines, daemon=True).start()
                yield Proxy(url, folder)
            finally:
                process.terminate()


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


def reloads(proxy: Proxy) -> None:
    # A custom section gives each version another digest, so that none is found in the cache.
    times = [seconds(proxy.swap, BUNDLED + bytes([0, 3, 1, ord("v"), number])) for number in range(30)]
    heading("Swaps", "Median", "Longest")
    row(len(times), f"{statistics.median(times):.2f} s", f"{max(times):.2f} s")


def transcoders(proxy: Proxy) -> None:
    heading("Part", "First, with loading the model", "Median of the next 5")
    for name, media_type in [("speech.wav", "audio/wav"), ("screenshot.png", "image/png")]:
        # Bytes after the file's end keep it out of the cache.
        contents = [(SAMPLES / name).read_bytes() + bytes(2 * number) for number in range(6)]
        parts = [{"raw": base64.b64encode(it).decode(), "mediaType": media_type} for it in contents]
        first, *later = [seconds(proxy.send, part) for part in parts]
        row(name, f"{first:.1f} s", f"{statistics.median(later):.1f} s")


def languages(binary: str, proxy: Proxy) -> None:
    def policy(*arguments: str) -> bytes:
        command = [binary, "policy", *arguments]
        return subprocess.run(command, cwd=proxy.folder, check=True, stdout=subprocess.PIPE).stdout

    heading("Language", "Component", "Until it decides", "A decision", "Its memory")
    for language in LANGUAGES:
        policy("new", f"in-{language}", "--lang", language)
        policy("build", f"in-{language}")
        component = (proxy.folder / f"in-{language}/in-{language}.wasm").read_bytes()
        loading = seconds(proxy.swap, component)
        cases = json.loads(policy("bench", f"in-{language}", "--json"))["cases"]
        decision = statistics.median(case["median_us"] for case in cases)
        memory = max(case["memory_bytes"] for case in cases)
        row(
            language,
            f"{len(component) / 1e3:,.0f} kB",
            f"{loading:.1f} s",
            f"{decision:,.0f} µs",
            f"{memory / 2**20:.1f} MiB",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="an optimised build of modalgate")
    binary = str(parser.parse_args().binary.resolve())
    with serve(binary) as proxy:
        reloads(proxy)
        transcoders(proxy)
        languages(binary, proxy)


if __name__ == "__main__":
    main()
