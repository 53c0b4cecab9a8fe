"""Fills a store of format 1 with an experiment's units, upgrades it, and times reports, look-ups and sweeps.

Each unit has one message from 60 days ago, with its decision and its feedback. PostgreSQL needs psql.
"""

import hashlib
import json
import re
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from harness import HTTP, ROOT, Proxy, arguments, echo_agent, heading, row, seconds, serve

EXPERIMENT = """
[experiments.x]
agents = ['a']
metric = 'solved'
arms = [{ name = 'text', policy = 'text-bottleneck' }, { name = 'native' }]
"""


def api(proxy: Proxy, path: str) -> Any:
    with HTTP.open(f"{proxy.admin}/api/v1/{path}") as reply:
        return json.load(reply)


def scattered(number: int) -> int:
    return number * 2654435761 % 4294967291


def rows(units: int, report: Any, is_sqlite: bool) -> str:
    schema = (ROOT / "host/src/store/migrations/0001_records.sql").read_text()
    checksum, began = hashlib.sha384(schema.encode()).hexdigest(), int(time.time() - 60 * 86400) * 1000
    design = {key: report[key] for key in ["name", "phase", "agents", "metric", "lower_is_better", "alpha"]}
    design |= {"arms": report["phases"][0]["arms"], "planned_units": 5000, "guardrail": True}
    phase, blob = report["phase"], f"x'{checksum}'" if is_sqlite else f"'\\x{checksum}'"
    digits = "printf('%012x', {})" if is_sqlite else "lpad(to_hex({}), 12, '0')"
    at = digits.format(f"{began} + i")
    record = """'{"request_id":"' || request || '","arm":"' || arm || '","context_id":"c' || id || '","task_id":"t' || id
        || '","agent":"a","experiment":"x","policy":"p@0","at_ms":' || (at / 1000)
        || ',"reason":"' || '%s' || '"}'""" % ("native where the card accepts the part " * 12)
    return f"""
        CREATE TABLE _sqlx_migrations (version BIGINT PRIMARY KEY, description TEXT NOT NULL, installed_on TIMESTAMP
            NOT NULL DEFAULT CURRENT_TIMESTAMP, success BOOLEAN NOT NULL, checksum BYTEA NOT NULL, execution_time BIGINT);
        INSERT INTO _sqlx_migrations (version, description, success, checksum) VALUES (1, 'records', TRUE, {blob});
        {schema}
        CREATE TEMPORARY TABLE sent AS WITH RECURSIVE numbers (i) AS (
            SELECT CAST(0 AS BIGINT) UNION ALL SELECT i + 1 FROM numbers WHERE i + 1 < {units})
        SELECT substr({at}, 1, 8) || '-' || substr({at}, 9) || '-7000-8000-000000000000' AS request, i,
            ({began} + i) * 1000 AS at, i * 2654435761 % 4294967291 AS id,
            CASE i % 2 WHEN 0 THEN 'text' ELSE 'native' END AS arm FROM numbers;
        INSERT INTO phases VALUES ('x', '{phase}', {began * 1000}, '{json.dumps(design)}', 0);
        INSERT INTO bindings SELECT request, at, 'a', 'c' || id, 't' || id, 'x', '{phase}', arm, 'u' || id, 'full', ''
            FROM sent;
        INSERT INTO outcomes SELECT request, 0, 0, 0, 'completed', 200000 + id % 100003 + id % 99991, 0, 300, 300, 400,
            'text:native' FROM sent;
        INSERT INTO feedback SELECT 'x', '{phase}', '["request","' || request || '",""]', 'solved', request,
            CASE WHEN id % 100 < 50 + i % 2 THEN 1 ELSE 0 END, at FROM sent;
        INSERT INTO decisions (request, agent, experiment, policy, record) SELECT request, 'a', 'x', 'p@0', {record}
            FROM sent;
    """


def median_ms(work: Callable[[int], object]) -> str:
    return f"{statistics.median(seconds(work, number) for number in range(21)) * 1000:.0f} ms"


def during_a_sweep(proxy: Proxy, config: str) -> str:
    """A reload starts a sweep."""
    (proxy.folder / "modalgate.toml").write_text(config)
    times, started = [], time.monotonic()
    while time.monotonic() - started < 8:
        times.append(seconds(proxy.send, {"text": "hi"}) * 1000)
    return f"{statistics.median(times):.0f} ms, and {max(times):.0f} ms at most"


def export(proxy: Proxy) -> int:
    with HTTP.open(f"{proxy.admin}/api/v1/experiments/x/export") as reply:
        return sum(chunk.count(b"\n") for chunk in iter(lambda: reply.read(1 << 16), b"")) - 1


def measure(binary: str, config: str, units: int) -> None:
    def find(number: int) -> None:
        assert len(api(proxy, f"decisions?id={'ctu'[number % 3]}{scattered(number * units // 21)}")["decisions"]) == 1

    def search(query: str, count: int, _: int) -> None:
        assert len(api(proxy, f"decisions?limit=50&{query}")["decisions"]) == count

    started = time.monotonic()
    with serve(binary, config) as proxy:
        row("The first start, which migrates it", f"{time.monotonic() - started:.0f} s")
        assert sum(arm["metrics"]["solved"]["n"] for arm in api(proxy, "experiments/x")["arms"]) == units
        find(0)
        row("Until its old rows are counted and indexed", f"{time.monotonic() - started:.0f} s")
        row("A report", median_ms(lambda _: api(proxy, "experiments/x")))
        row("A look-up by id", median_ms(find))
        middle = api(proxy, f"decisions?id=c{scattered(units // 2)}")["decisions"][0]["request_id"]
        for name, query, count in [
            ("arm", "experiment=x&arm=text", 50),
            ("agent and policy, from the middle of the log", f"agent=a&policy=p&from={middle}", 50),
            ("an error that no decision has", "agent=a&error=true", 0),
        ]:
            row(f"A search by {name}", median_ms(partial(search, query, count)))
        started = time.monotonic()
        assert export(proxy) == units
        row("An export", f"{time.monotonic() - started:.0f} s")
        row("A message during a sweep that deletes nothing", during_a_sweep(proxy, config + "guardrail = true"))
        row("A message while old decisions are deleted", during_a_sweep(proxy, config + "keep_decisions = false"))
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{proxy.pid}/status").read_text())[0]
        row("The proxy's peak resident memory", f"{int(peak) * 1024 / 1e6:.0f} MB")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--units", type=int, default=1_000_000)
    parser.add_argument("--postgres", metavar="URL", help="an empty database, in place of SQLite")
    options = parser.parse_args()
    with echo_agent() as agent, tempfile.TemporaryDirectory() as folder:
        with serve(options.binary, agent + EXPERIMENT) as proxy:
            script = rows(options.units, api(proxy, "experiments/x"), not options.postgres)
        if options.postgres:
            command = ["psql", "--quiet", "--set=ON_ERROR_STOP=1", options.postgres]
            subprocess.run(command, input=script + "ANALYZE;", text=True, check=True)
        else:
            with closing(sqlite3.connect(f"{folder}/state.db")) as database:
                database.executescript(f"PRAGMA cache_size = -500000; BEGIN; {script} COMMIT;")
        url = options.postgres or f"sqlite://{folder}/state.db"
        heading(f"With {options.units:,} units", url.partition(":")[0])
        measure(options.binary, f"store.url = '{url}'\n{agent}{EXPERIMENT}", options.units)


if __name__ == "__main__":
    main()
