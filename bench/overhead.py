"""Measures what the proxy costs, beside nginx: processor time, latency and memory.

It runs on Linux, needs nginx and wrk, and sends traffic only to servers that it starts on loopback.
"""

import base64
import json
import os
import re
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from random import Random
from urllib.parse import urlsplit

from harness import HTTP, Proxy, arguments, call, heading, row, serve

HERE = Path(__file__).parent
STREAMS = 5000
CONFIG = """
[agents]
small.url = "{agent}/small"
echo.url = "{agent}/echo"
stream.url = "{agent}/stream"
"""
EXPERIMENT = "experiments.x = { agents = ['small'], arms = [{ name = 'a' }, { name = 'b' }] }\n"


def media_call(size: int) -> bytes:
    def part(media_type: str, signature: bytes) -> dict[str, str]:
        content = signature + Random(1).randbytes(size * 3 // 8)
        return {"raw": base64.b64encode(content).decode(), "mediaType": media_type}

    files = [part("audio/wav", b"RIFF\0\0\0\0WAVE"), part("image/png", b"\x89PNG\r\n\x1a\n")]
    return call([{"text": "What is wrong with it?"}, *files])


MESSAGES = {
    "1 kB of text": call([{"text": "What is wrong with it? " * 37}]),
    "330 kB": media_call(330_000),
    "3.3 MB": media_call(3_300_000),
}


@contextmanager
def running(*command: str) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def nginx(agent_port: int) -> Iterator[tuple[str, list[int]]]:
    """Gives its URL and its workers."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    config = (HERE / "nginx.conf").read_text().replace("AGENT_PORT", str(agent_port)).replace("OWN_PORT", str(port))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "nginx.conf").write_text(config)
        with running("nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf") as master:
            time.sleep(1)
            workers = subprocess.check_output(["pgrep", "-P", str(master.pid)])
            yield f"http://127.0.0.1:{port}", list(map(int, workers.split()))


def wrk(url: str, body: bytes, seconds: int) -> dict[str, int]:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(body)
        options = ["-t1", "-c16", f"-d{seconds}s", "-s", str(HERE / "post.lua")]
        printed = subprocess.check_output(["wrk", *options, url, "--", file.name])
    result: dict[str, int] = json.loads(printed.splitlines()[-1])
    if result["errors"]:
        raise SystemExit(f"{url}: {result}")
    return result


def processor_seconds(processes: list[int]) -> float:
    """User and system time, of every thread."""
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in processes]
    return sum(int(it[11]) + int(it[12]) for it in fields) / os.sysconf("SC_CLK_TCK")


def machine_ticks() -> tuple[int, int]:
    """Those that a hypervisor gave to other machines, and all of them."""
    ticks = list(map(int, Path("/proc/stat").read_text().split()[1:9]))
    return ticks[7], sum(ticks)


def cost(url: str, processes: list[int], body: bytes, seconds: int) -> float:
    """In microseconds a request."""
    before = processor_seconds(processes)
    requests = wrk(url, body, seconds)["requests"]
    time.sleep(0.5)  # For the last records to be written.
    return (processor_seconds(processes) - before) / requests * 1e6


def light_load(bases: dict[str, str]) -> None:
    """One request at a time, to each in turn, so that all meet the same noise."""
    urls = {name: urlsplit(f"{base}/small") for name, base in bases.items()}
    connections = {name: HTTPConnection(url.netloc) for name, url in urls.items()}
    times: dict[str, list[float]] = {name: [] for name in bases}
    for _ in range(2000):
        for name, connection in connections.items():
            time.sleep(0.002)
            started = time.perf_counter()
            connection.request("POST", urls[name].path, MESSAGES["330 kB"])
            assert b"COMPLETED" in connection.getresponse().read()
            times[name].append((time.perf_counter() - started) * 1e6)
    heading("330 kB at light load", "Median", "99th percentile")
    for name, taken in times.items():
        row(name, f"{statistics.median(taken):,.0f} µs", f"{statistics.quantiles(taken, n=100)[98]:,.0f} µs")


def status(pid: int, key: str) -> list[int]:
    """The value for each thread."""
    files = Path(f"/proc/{pid}/task").glob("*/status")
    return [int(value) for file in files for value in re.findall(rf"(?m)^{key}:\s*(\d+)", file.read_text())]


def resident(proxy: Proxy) -> str:
    return f"{status(proxy.pid, 'VmRSS')[0] * 1024 / 1e6:.0f} MB"


def idle(proxy: Proxy, when: str) -> None:
    time.sleep(10)
    before = sum(status(proxy.pid, "voluntary_ctxt_switches"))
    time.sleep(5)
    wakings = (sum(status(proxy.pid, "voluntary_ctxt_switches")) - before) / 5
    row(f"Idle, {when}", f"{resident(proxy)}; its threads wake {wakings:.0f} times a second")


def streams(proxy: Proxy) -> None:
    body = call([{"text": "Keep me posted."}], "SendStreamingMessage")
    request = b"POST /agents/stream HTTP/1.1\r\nhost: bench\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)
    with ExitStack() as stack:
        for _ in range(STREAMS):
            stream = stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(proxy.url).port or 0), 10))
            stream.sendall(request)
            with stream.makefile("rb") as lines:
                assert b"WORKING" in next(line for line in lines if b"jsonrpc" in line)
        row(f"{STREAMS:,} open streams", resident(proxy))


def check_sound(proxy: Proxy) -> None:
    """A JSON-RPC error comes with status 200, so wrk cannot see one. Its last calls count as left."""
    metrics = HTTP.open(f"{proxy.admin}/metrics").read().decode()
    if faults := re.findall(
        r'outcome="(?!ok|caller_left|invalid_request).*|unrecorded\w+ [1-9].*|="transcode".*', metrics
    ):
        raise SystemExit(f"the run does not count: {faults}")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--seconds", type=int, default=3, help="for each round")
    parser.add_argument("--rounds", type=int, default=5, help="of which the median counts")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as stack:
        process = stack.enter_context(running(sys.executable, str(HERE / "agent.py")))
        assert process.stdout
        port = int(process.stdout.readline())
        agent = f"http://127.0.0.1:{port}"
        plain, workers = stack.enter_context(nginx(port))
        proxy = stack.enter_context(serve(options.binary, CONFIG.format(agent=agent)))

        def compare(name: str, ours: Proxy, path: str, body: bytes) -> None:
            sides = [(f"{plain}/{path}", workers), (f"{ours.url}/agents/{path}", [ours.pid])]
            rounds = [[cost(*side, body, options.seconds) for side in sides] for _ in range(options.rounds)]
            theirs, own = map(statistics.median, zip(*rounds, strict=True))
            row(name, f"{theirs:,.0f} µs", f"{own:,.0f} µs", f"{own / theirs:.2f} ×")
            check_sound(ours)

        before = machine_ticks()
        heading("Message", "nginx", "modalgate", "Ratio")
        for name, body in MESSAGES.items():
            compare(name, proxy, "small", body)
        compare("330 kB, echoed", proxy, "echo", MESSAGES["330 kB"])
        with serve(options.binary, EXPERIMENT + CONFIG.format(agent=agent)) as experimenting:
            compare("1 kB of text, in an experiment", experimenting, "small", MESSAGES["1 kB of text"])

        light_load({"Direct": agent, "nginx": plain, "modalgate": f"{proxy.url}/agents"})

        stolen, ticks = (now - then for now, then in zip(machine_ticks(), before, strict=True))
        print(f"\nThe hypervisor took {stolen / ticks:.1%} of the machine's time during those.")

        heading("State", "Resident memory")
        idle(proxy, "after those loads")
        with serve(options.binary, CONFIG.format(agent=agent)) as fresh:
            idle(fresh, "after its start")
            streams(fresh)


if __name__ == "__main__":
    main()
