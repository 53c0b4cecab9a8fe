"""Starts the proxies that modalgate is measured beside, in front of an agent on loopback."""

import json
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import HTTP, running

HERE = Path(__file__).parent


@dataclass
class Side:
    """One proxy in a comparison: the URL before the agent's paths, and the processes whose time counts."""

    url: str
    processes: list[int]


@contextmanager
def configured(file: str, agent_port: int) -> Iterator[tuple[Path, int]]:
    """Gives a folder that holds the file with its ports filled in, and the port to listen on."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    config = (HERE / file).read_text().replace("AGENT_PORT", str(agent_port)).replace("OWN_PORT", str(port))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, file).write_text(config)
        yield Path(folder), port


def wait_for(name: str, process: "subprocess.Popen[bytes]", port: int) -> None:
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise SystemExit(f"{name} did not start")


@contextmanager
def nginx(agent_port: int) -> Iterator[Side]:
    with (
        configured("nginx.conf", agent_port) as (folder, port),
        running("nginx", "-e", "stderr", "-p", str(folder), "-c", "nginx.conf") as master,
    ):
        wait_for("nginx", master, port)
        time.sleep(1)  # It listens before it starts its workers.
        workers = subprocess.check_output(["pgrep", "-P", str(master.pid)])
        yield Side(f"http://127.0.0.1:{port}", list(map(int, workers.split())))


@contextmanager
def envoy(agent_port: int, program: str, wasm: str) -> Iterator[Side]:
    options = ["--config-path", "envoy.yaml", "--concurrency", "2", "--disable-hot-restart", "--log-level", "error"]
    with configured("envoy.yaml", agent_port) as (folder, port):
        shutil.copy(wasm, folder / "filter.wasm")
        with running(program, *options, folder=folder) as process:
            wait_for("Envoy", process, port)
            yield Side(f"http://127.0.0.1:{port}", [process.pid])


def check_filter(url: str, body: bytes) -> None:
    """Envoy would look cheap if it passed the body on unread."""
    parts = json.loads(body)["params"]["message"]["parts"]
    expected = ",".join(part.get("mediaType", "text/plain") for part in parts)
    with HTTP.open(url, body, timeout=30) as reply:
        reply.read()
        if (found := reply.headers["part-types"]) != expected:
            raise SystemExit(f"Envoy's filter found {found}, and not {expected}")
