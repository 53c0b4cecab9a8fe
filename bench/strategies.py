"""Measures the bundled policies that remember, understand and learn, and prints Markdown tables.

It needs wrk, and sends traffic only to servers that it starts on loopback.
"""

import argparse
import base64
import json
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from typing import Any
from urllib.parse import urlsplit

from harness import HTTP, ROOT, arguments, call, heading, row, running, serve

HERE = Path(__file__).parent
BUDGET = 20_000

# Five of CLINC150's ten domains, with the first five of each one's intents by name.
DOMAINS = ["banking", "travel", "kitchen_and_dining", "auto_and_commute", "work"]
SKILLS = 5


def count(binary: str) -> None:
    """The tests' guest calls `count` never, once and 100 times."""
    cases = "".join(
        f"[[cases]]\nsettings = {{ do = 'repeat', with = '{times}' }}\nparts = [{{ text = 'hi' }}]\nexpect.agent = 'agent'\n"
        for times in ["000", "001", "100"]
    )
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        Path(file.name).write_text(cases)
        command = [binary, "policy", "bench", str(ROOT / "tests/guests/unruly.wasm"), "--cases", file.name, "--json"]
        runs = [json.loads(subprocess.check_output(command))["cases"] for _ in range(7)]
    none, once, many = (statistics.median(run[at]["median_us"] for run in runs) for at in range(3))
    heading("A decision", "With one `count`", "Added", "Added by each of 100")
    row(f"{none:.1f} µs", f"{once:.1f} µs", f"{once - none:.1f} µs", f"{(many - none) / 100:.2f} µs")


def budget(binary: str, store: str) -> None:
    heading("Budget", "Messages a second", "Let through", "Overshoot")
    with running(sys.executable, str(HERE / "agent.py")) as agent, tempfile.NamedTemporaryFile() as body:
        assert agent.stdout
        url = f"http://127.0.0.1:{int(agent.stdout.readline())}/small"
        Path(body.name).write_bytes(call([{"text": "hi"}]))
        for _ in range(5):
            settings = f"{{ limit = {BUDGET}, window = '1d', per = 'all' }}"
            guard = (
                f"{{ policy = 'rate-limit', name = 'run-{time.time_ns()}', on = ['request'], settings = {settings} }}"
            )
            config = f"store.url = '{store}'\n[agents.a]\nurl = '{url}'\nguards = [{guard}]\n"
            with serve(binary, config) as one, serve(binary, config) as two:
                wrk = ["wrk", "-t1", "-c8", "-d10s", "-s", str(HERE / "post.lua")]
                commands = [[*wrk, f"{proxy.url}/agents/a", "--", body.name] for proxy in (one, two)]
                with ThreadPoolExecutor() as pool:
                    printed = list(pool.map(subprocess.check_output, commands))
                rate = sum(json.loads(it.splitlines()[-1])["requests"] for it in printed) / 10
                metrics = "".join(HTTP.open(f"{proxy.admin}/metrics").read().decode() for proxy in (one, two))
            passed = sum(map(int, re.findall(r'guard_decisions_total.*result="pass"} (\d+)', metrics)))
            row(f"{BUDGET:,}", f"{rate:,.0f}", f"{passed:,}", f"{passed - BUDGET:,}")


class Peer(BaseHTTPRequestHandler):
    """An agent with the card that its path names, and a transcoder's server."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.reply(self.server.cards[self.path.split("/")[1]])  # type: ignore[attr-defined]

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        result = {"message": {"messageId": "r", "role": "ROLE_AGENT", "parts": [{"text": "ok"}]}}
        self.reply({"id": 1, "result": result, "text": "words", "choices": [{"message": {"content": "words"}}]})

    def reply(self, value: object) -> None:
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def peers(cards: dict[str, Any]) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Peer) as server:
        server.cards = cards  # type: ignore[attr-defined]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"


def post(connection: HTTPConnection, path: str, body: bytes) -> dict[str, str]:
    """Gives the reply's headers."""
    connection.request("POST", path, body)
    reply = connection.getresponse()
    if b'"error"' in (text := reply.read()):
        raise SystemExit(text.decode())
    return dict(reply.getheaders())


def semantic(binary: str, folder: Path) -> None:
    data, domains = (json.loads((folder / name).read_text()) for name in ["data_full.json", "domains.json"])
    heading("Skills of each agent", "Questions", "To the right agent", "Median", "95th percentile")
    for skills in [SKILLS, 15]:
        owners = {intent: domain for domain in DOMAINS for intent in sorted(domains[domain])[:skills]}
        cards: dict[str, Any] = {domain: {"name": domain, "skills": []} for domain in DOMAINS}
        for intent, domain in owners.items():
            examples = [text for text, label in data["train"] if label == intent][:2]
            cards[domain]["skills"].append({"id": intent, "name": intent.replace("_", " "), "examples": examples})
        questions = [(text, owners[intent]) for text, intent in data["test"] if intent in owners]
        with ExitStack() as stack:
            url = stack.enter_context(peers(cards))
            agents = "".join(f"agents.{domain}.url = '{url}/{domain}'\n" for domain in DOMAINS)
            proxy = stack.enter_context(
                serve(binary, f"{agents}groups.all = {{ agents = {DOMAINS}, policy = 'semantic' }}")
            )
            connection = stack.enter_context(closing(HTTPConnection(urlsplit(proxy.url).netloc)))
            post(connection, "/agents/all", call([{"text": "This loads the model."}]))
            right, times = 0, []
            for text, domain in questions:
                started = time.perf_counter()
                right += post(connection, "/agents/all", call([{"text": text}]))["modalgate-agent"] == domain
                times.append((time.perf_counter() - started) * 1000)
        late = statistics.quantiles(times, n=20)[18]
        row(
            skills,
            len(questions),
            f"{right / len(questions):.1%}",
            f"{statistics.median(times):.1f} ms",
            f"{late:.1f} ms",
        )


def learn(binary: str, url: str, seed: int) -> list[float]:
    """For each 2,500 messages, the native shares of pictures and of speech in the last 500."""
    server = f"{{ kind = 'openai', model = 'm', url = '{url}' }}"
    config = f"transcoders = {{ audio = {server}, image = {server} }}\n[agents.a]\nurl = '{url}/a'\n"
    config += "policy = 'adaptive'\nsettings = { metric = 'solved', native_cost = 0.1 }"
    kinds, random, shares = ["image/png", "audio/wav"], Random(seed), []
    with serve(binary, config) as proxy, closing(HTTPConnection(urlsplit(proxy.url).netloc)) as connection:
        for needs_native in kinds:
            natives = []
            for kind in kinds * 1250:
                part = {"raw": base64.b64encode(b"content").decode(), "mediaType": kind}
                headers = post(connection, "/agents/a", call([part]))
                natives.append(headers["modalgate-actions"] == "native")
                solved = random.random() < (0.85 if natives[-1] or kind != needs_native else 0.35)
                feedback = {"request_id": headers["modalgate-request-id"], "metric": "solved", "value": solved}
                post(connection, "/feedback", json.dumps(feedback).encode())
            shares += [statistics.mean(natives[start::2]) for start in (-500, -499)]
    return shares


def adaptive(binary: str, runs: int) -> None:
    with peers({"a": {"name": "a", "defaultInputModes": ["audio/*", "image/*"]}}) as url, ThreadPoolExecutor(4) as pool:
        shares = list(zip(*pool.map(lambda seed: learn(binary, url, seed), range(runs)), strict=True))
    heading("What needs native routing", "Pictures sent natively", "Speech sent natively", "Runs that meet the aim")
    for name, pictures, speech, pays, other in [
        ("Pictures", *shares[:2], *shares[:2]),
        ("Then speech", *shares[2:], *shares[:1:-1]),
    ]:
        met = sum(high >= 0.9 and low <= 0.2 for high, low in zip(pays, other, strict=True))
        cells = (f"{statistics.median(it):.0%} ({min(it):.0%} to {max(it):.0%})" for it in (pictures, speech))
        row(name, *cells, f"{met} of {runs}")


def main() -> None:
    parser: argparse.ArgumentParser = arguments(__doc__)
    parser.add_argument("--count", action="store_true", help="time the host function")
    parser.add_argument("--budget", metavar="URL", help="a PostgreSQL database, for two replicas with one budget")
    parser.add_argument("--semantic", type=Path, metavar="DIR", help="CLINC150's data_full.json and domains.json")
    parser.add_argument("--adaptive", type=int, metavar="RUNS", help="simulate feedback, this many times")
    options = parser.parse_args()
    if options.count:
        count(options.binary)
    if options.budget:
        budget(options.binary, options.budget)
    if options.semantic:
        semantic(options.binary, options.semantic)
    if options.adaptive:
        adaptive(options.binary, options.adaptive)


if __name__ == "__main__":
    main()
