"""Times the way from `pip install` to a live Python policy, and then a new version's under traffic."""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Proxy, absolute, echo_agent, heading, row, seconds, serve

MESSAGE = {"text": "hi"}


def step(name: str, *command: str | Path, folder: Path) -> None:
    """Runs a command, and prints its time."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    started, before = time.perf_counter(), used()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    row(name, f"{time.perf_counter() - started:.1f} s", f"{used() - before:.1f} s")


def traffic(proxy: Proxy, is_over: Callable[[], bool]) -> list[str]:
    """Sends 20 messages a second, and describes how long they took."""
    started = time.perf_counter()
    times: list[float] = []
    while not times or not is_over():
        times.append(seconds(proxy.send, MESSAGE) * 1000)
        time.sleep(0.05)
    return [f"{time.perf_counter() - started:.1f} s", f"{statistics.median(times):.1f} ms", f"{max(times):.0f} ms"]


def is_optimised(proxy: Proxy, versions: int) -> bool:
    """A host caches only optimised code, and only a Python policy's is this large."""
    return sum(it.stat().st_size > 5e6 for it in proxy.folder.glob(".modalgate/cache/*.cwasm")) >= versions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=absolute, help="as scripts/wheel builds it")
    wheel = parser.parse_args().wheel
    with tempfile.TemporaryDirectory() as name, echo_agent() as agent:
        folder = Path(name)
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        binary, started = str(folder / "venv/bin/modalgate"), time.perf_counter()

        heading("Step", "Time", "The command's processor time")
        step("`pip install`", folder / "venv/bin/pip", "install", wheel, folder=folder)
        with serve(binary, agent) as proxy:
            push = [binary, "policy", "push", "triage", "--admin", proxy.admin]
            step("`policy new`", binary, "policy", "new", "triage", "--lang", "python", folder=folder)
            step("The first `policy build`", binary, "policy", "build", "triage", folder=folder)
            step("`policy push`", *push, folder=folder)
            (proxy.folder / "modalgate.toml").write_text(agent + "policy = 'triage'")
            traffic(proxy, lambda: proxy.send(MESSAGE)[0].startswith("triage@"))
            row("In all, until the policy has decided a message", f"{time.perf_counter() - started:.1f} s", "")

            traffic(proxy, lambda: is_optimised(proxy, 1))
            with (folder / "triage/app.py").open("a") as source:
                source.write("VERSION = 2\n")
            step("A later `policy build`", binary, "policy", "build", "triage", folder=folder)

            heading("A new version", "Time", "Median latency", "Longest")
            with ThreadPoolExecutor() as threads:
                pushed = threads.submit(subprocess.run, push, cwd=folder, check=True, capture_output=True)
                row("From the push until it serves", *traffic(proxy, pushed.done))
                pushed.result()
            row("From then until it is optimised", *traffic(proxy, lambda: is_optimised(proxy, 2)))
            end = time.perf_counter() + 10
            row("Afterwards", *traffic(proxy, lambda: time.perf_counter() > end))


if __name__ == "__main__":
    main()
