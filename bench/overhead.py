"""Measures what the proxy costs, beside nginx and Envoy: processor time, latency, memory and room in the store.

It runs on Linux, needs nginx and wrk, and sends traffic only to servers that it starts on loopback.
scripts/bench installs those, and adds Envoy.
"""

import argparse
import base64
import json
import os
import re
import resource
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from random import Random
from urllib.parse import urlsplit

from harness import HTTP, Proxy, absolute, arguments, call, heading, row, running, serve
from rivals import Side, check_filter, envoy, nginx

HERE = Path(__file__).parent
SECTIONS = ["processor", "latency", "guards", "memory", "store"]
STREAMS = 5000
# Enough that the pages of the store's empty tables add under 10 bytes to each.
DECISIONS = 20_000
HEADERS = {"Content-Type": "application/json", "A2A-Version": "1.0"}
CONFIG = """
[agents]
small.url = "{agent}/small"
echo.url = "{agent}/echo"
stream.url = "{agent}/stream"
tokens.url = "{agent}/tokens"
"""
EXPERIMENT = "experiments.x = { agents = ['small'], arms = [{ name = 'a' }, { name = 'b' }] }\n"
GROUP = "twin.url = '{agent}/small'\n[groups]\npair.agents = ['small', 'twin']\n"
TOKEN = "only-for-the-benchmark"
AUTH = "auth.tokens.bench = { file = 'token' }\n"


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


def wrk(url: str, body: bytes, seconds: int, token: str | None) -> dict[str, int]:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(body)
        options = ["-t1", "-c16", f"-d{seconds}s", "-s", str(HERE / "post.lua")]
        printed = subprocess.check_output(["wrk", *options, url, "--", file.name, *([token] if token else [])])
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


def cost(url: str, processes: list[int], body: bytes, seconds: int, token: str | None = None) -> float:
    """In microseconds a request."""
    before = processor_seconds(processes)
    requests = wrk(url, body, seconds, token)["requests"]
    time.sleep(0.5)  # For the last records to be written.
    return (processor_seconds(processes) - before) / requests * 1e6


def processor_time(options: argparse.Namespace, agent: str, rivals: dict[str, Side], proxy: Proxy) -> None:
    def compare(
        name: str, ours: Proxy, path: str, body: bytes, *, route: str | None = None, token: str | None = None
    ) -> None:
        """The rivals always pass the message to the one agent at `path`, and check no token."""
        if "Envoy" in rivals:
            check_filter(f"{rivals['Envoy'].url}/{path}", body)
        sides = [(f"{it.url}/{path}", it.processes) for it in rivals.values()]
        sides.append((f"{ours.url}/agents/{route or path}", [ours.pid]))
        rounds = [
            [cost(url, processes, body, options.seconds, token) for url, processes in sides]
            for _ in range(options.rounds)
        ]
        *theirs, own = map(statistics.median, zip(*rounds, strict=True))
        row(name, *(f"{it:,.0f} µs" for it in [*theirs, own]), *(f"{own / it:.2f} ×" for it in theirs))
        check_sound(ours)

    heading("Message", *rivals, "modalgate", *(f"× {name}" for name in rivals))
    for name, body in MESSAGES.items():
        compare(name, proxy, "small", body)
    compare("330 kB, echoed", proxy, "echo", MESSAGES["330 kB"])
    config, plain = CONFIG.format(agent=agent), MESSAGES["1 kB of text"]
    with serve(options.binary, config + GROUP.format(agent=agent)) as grouped:
        compare("1 kB of text, to a group", grouped, "small", plain, route="pair")
    with serve(options.binary, AUTH + config, {"token": TOKEN.encode()}) as guarded:
        compare("1 kB of text, with `[auth]`", guarded, "small", plain, token=TOKEN)
    with serve(options.binary, EXPERIMENT + config) as experimenting:
        compare("1 kB of text, in an experiment", experimenting, "small", plain)


def guards(options: argparse.Namespace, config: str) -> None:
    plain = MESSAGES["1 kB of text"]
    streamed = call([{"text": "Tell me more."}], "SendStreamingMessage")
    heading("With `redact`", "No guard", "The guard", "Added")
    for name, keys, path, body in [
        ("1 kB of text, at `forward`", "on = ['forward']", "small", plain),
        ("1 kB of text, echoed, at `reply`", "on = ['reply']", "echo", plain),
        ("A stream of 100 chunks, held", "on = ['reply']", "tokens", streamed),
        ("The same, each event alone", "on = ['reply'], stream = 'events'", "tokens", streamed),
    ]:
        guard = f"guards = [{{ policy = 'redact', {keys} }}]"
        with serve(options.binary, config) as bare, serve(options.binary, guard + config) as guarded:
            rounds = [
                [cost(f"{it.url}/agents/{path}", [it.pid], body, options.seconds) for it in (bare, guarded)]
                for _ in range(options.rounds)
            ]
            check_sound(guarded)
        without, within = map(statistics.median, zip(*rounds, strict=True))
        row(name, f"{without:,.0f} µs", f"{within:,.0f} µs", f"{within / without - 1:.0%}")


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


def logged(proxy: Proxy) -> int:
    """How many decisions its log has. Each page begins with the last one of the page before."""
    ids: set[str] = set()
    start = ""
    while True:
        page = json.load(HTTP.open(f"{proxy.admin}/api/v1/decisions?limit=1000{start}"))["decisions"]
        ids.update(it["request_id"] for it in page)
        if len(page) < 1000:
            return len(ids)
        start = f"&from={page[-1]['request_id']}"


def stored(binary: str, agent: str, name: str, body: bytes) -> None:
    """Counts the whole file, so indexes and the unused ends of pages too."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "state.db")
        with (
            serve(binary, f"store.url = 'sqlite://{file}'\nagents.support.url = '{agent}/uuid'\n") as proxy,
            closing(HTTPConnection(urlsplit(proxy.url).netloc)) as connection,
        ):
            for _ in range(DECISIONS):
                connection.request("POST", "/agents/support", body, HEADERS)
                assert b"COMPLETED" in connection.getresponse().read()
            check_sound(proxy)
            if (count := logged(proxy)) != DECISIONS:
                raise SystemExit(f"the run does not count: {DECISIONS} messages left {count} decisions")
        with closing(sqlite3.connect(file)) as store:
            store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        row(name, f"{file.stat().st_size / DECISIONS:,.0f} bytes")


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
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="the sections to run")
    parser.add_argument("--envoy", nargs=2, type=absolute, metavar=("PROGRAM", "FILTER"), help="measure Envoy too")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as stack:
        process = stack.enter_context(running(sys.executable, str(HERE / "agent.py")))
        assert process.stdout
        port = int(process.stdout.readline())
        agent = f"http://127.0.0.1:{port}"
        config = CONFIG.format(agent=agent)

        if {"processor", "latency"} & set(options.only):
            rivals = {"nginx": stack.enter_context(nginx(port))}
            if options.envoy:
                rivals["Envoy"] = stack.enter_context(envoy(port, *options.envoy))
            proxy = stack.enter_context(serve(options.binary, config))
            before = machine_ticks()
            if "processor" in options.only:
                processor_time(options, agent, rivals, proxy)
            if "latency" in options.only:
                if "Envoy" in rivals:
                    check_filter(f"{rivals['Envoy'].url}/small", MESSAGES["330 kB"])
                bases = {name: side.url for name, side in rivals.items()}
                light_load({"Direct": agent, **bases, "modalgate": f"{proxy.url}/agents"})
            stolen, ticks = (now - then for now, then in zip(machine_ticks(), before, strict=True))
            print(f"\nThe hypervisor took {stolen / ticks:.1%} of the machine's time during those.")

        if "guards" in options.only:
            guards(options, config)

        if "memory" in options.only:
            heading("State", "Resident memory")
            if "processor" in options.only:
                idle(proxy, "after those loads")
            with serve(options.binary, config) as fresh:
                idle(fresh, "after its start")
                streams(fresh)

        if "store" in options.only:
            heading("Message", "A decision in SQLite")
            stored(options.binary, agent, "1 kB of text", MESSAGES["1 kB of text"])
            # Content is not kept, so small files take as much room as large ones, and less time.
            stored(options.binary, agent, "Text, audio and an image", media_call(3300))


if __name__ == "__main__":
    main()
