"""Estimates what `priority-threshold` would achieve, from a served experiment in which it takes no part."""

import base64
import contextlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import httpx

from . import CONFIG, FOLDER
from .command import Row, modalgate
from .items import MEDIA_TYPES

TRAFFIC = "127.0.0.1:8112"
ADMIN = "127.0.0.1:8113"


def estimate(messages: Iterable[Row], thresholds: Iterable[float]) -> list[Row]:
    """For each threshold, the `estimate` of `policy replay --json`, with a `threshold` key added."""
    with _proxy() as client:
        for message in messages:
            _send_and_grade(client, message)
        return [_replay(threshold) | {"threshold": threshold} for threshold in thresholds]


@contextlib.contextmanager
def _proxy() -> Iterator[httpx.Client]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        httpx.Client(base_url=f"http://{TRAFFIC}", timeout=600, trust_env=False) as client,
    ):
        config = Path(scratch, "modalgate.toml")
        config.write_bytes(CONFIG.read_bytes() + (FOLDER / "experiment.toml").read_bytes())
        command = [os.environ["MODALGATE"], "serve", f"--config={config}", "--listen", TRAFFIC, "--admin-listen", ADMIN]
        log = Path(scratch, "log")
        with log.open("w") as output, subprocess.Popen(command, cwd=scratch, stdout=output, stderr=output) as proxy:
            try:
                # Its own log, since an answer on the port could come from another program.
                while "listening" not in log.read_text("utf-8"):
                    if proxy.poll() is not None:
                        raise SystemExit(f"modalgate serve failed:\n{log.read_text('utf-8')}")
                    time.sleep(0.1)
                yield client
            finally:
                proxy.terminate()


def _send_and_grade(client: httpx.Client, task: Row) -> None:
    question, attachment = task["parts"]
    file = Path(attachment["file"])
    message = {
        "messageId": task["id"],
        "role": "ROLE_USER",
        "parts": [
            question,
            {"raw": base64.b64encode(file.read_bytes()).decode(), "mediaType": MEDIA_TYPES[file.suffix]},
        ],
        "metadata": {"priority": task["priority"]},
    }
    call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    reply = client.post("/agents/answerer", json=call, headers={"A2A-Version": "1.0", "Modalgate-Unit": task["id"]})
    try:
        answer = reply.json()["result"]["task"]["artifacts"][0]["parts"][0]["text"]
    except (KeyError, ValueError):
        raise SystemExit(f"{task['id']} got no answer: {reply.text[:500]}") from None
    feedback = {"unit": task["id"], "metric": "correct", "value": answer == task["expected"]}
    client.post("/feedback", json=feedback).raise_for_status()


def _replay(threshold: float) -> Row:
    options = [f"--admin=http://{ADMIN}", f"--settings={json.dumps({'threshold': threshold})}", "--estimate=correct"]
    found: Row = json.loads(modalgate("policy", "replay", "priority-threshold", *options, "--json"))["estimate"]
    return found
