"""Sends the test items through modalgate under each policy."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from . import CONFIG
from .command import Row, modalgate, read_rows, write_rows
from .estimates import estimate
from .items import TEST_QUESTIONS, Task

# How often an item comes up in the stream, on average: 3,000 messages from 1,200 items.
STREAM_ROUNDS = 2.5
FEEDBACK_SHARES = (1.0, 0.2)


@dataclass(frozen=True)
class Results:
    native: list[Row]
    text: list[Row]
    # The output of `eval compare --json`, by task.
    comparisons: dict[str, Row]
    priorities: dict[str, float]
    # By threshold.
    sweep: dict[float, list[Row]]
    # By the share of messages that got feedback. An id is `ITEM/POSITION`.
    adaptive: dict[float, list[Row]]
    estimates: list[Row]


def evaluate(tasks: Sequence[Task], gains: dict[str, float], out: Path) -> Results:
    messages = [message for task in tasks for message in _messages(task)]
    _run(messages, out / "fixed", "--policy=capability-only", "--policy=text-bottleneck", "--retry-errors")
    native = _read(out / "fixed/capability-only.jsonl")
    text = _read(out / "fixed/text-bottleneck.jsonl")
    comparisons = {task.name: _compare(task.name, native, text, out / "tasks") for task in tasks}

    # As a team would after a trial: the more the file gained on the tuning items, the higher the task's priority.
    priorities = {name: rank / 10 for rank, name in enumerate(sorted(gains, key=gains.__getitem__), 1)}
    ranked = [message | {"priority": priorities[message["category"]]} for message in messages]
    _run(ranked, out / "sweep", "--sweep", "--retry-errors")
    sweep = {rows[0]["threshold"]: rows for rows in map(_read, (out / "sweep").glob("priority-threshold*.jsonl"))}

    stream = _stream(messages)
    adaptive = {share: _learn(stream, share, out / f"adaptive-{share:g}") for share in FEEDBACK_SHARES}

    estimates = out / "estimates.jsonl"
    if not estimates.exists():
        # The lowest and the highest threshold are the experiment's own two arms.
        write_rows(estimates, estimate(ranked, sorted(sweep)[1:-1]))
    return Results(native, text, comparisons, priorities, dict(sorted(sweep.items())), adaptive, read_rows(estimates))


def _messages(task: Task) -> list[Row]:
    wordings = TEST_QUESTIONS[task.name]
    random = Random(task.name)
    return [
        {
            "id": f"{task.name}-{number}",
            "category": task.name,
            "parts": [{"text": random.choice(wordings)}, {"file": str(item.file)}],
            "expected": item.answer,
        }
        for number, item in enumerate(task.test, 1)
    ]


def _stream(messages: list[Row]) -> list[Row]:
    """These have no priority, which would tell `adaptive` the task."""
    random = Random(1)
    length = int(STREAM_ROUNDS * len(messages))
    stream: list[Row] = []
    while len(stream) < length:
        stream += random.sample(messages, len(messages))
    return [message | {"id": f"{message['id']}/{position}"} for position, message in enumerate(stream[:length], 1)]


def _learn(stream: list[Row], share: float, folder: Path) -> list[Row]:
    results = folder / "adaptive.jsonl"
    rows = read_rows(results) if (folder / "complete").exists() else []
    # What the policy has learned ends with the process, so an interrupted stream starts again.
    if not rows:
        _run(stream, folder, "--policy=adaptive", "--feedback=correct", f"--feedback-share={share}", "--restart")
        rows = _read(results)
        (folder / "complete").touch()
    return rows


def _run(messages: list[Row], folder: Path, *options: str) -> None:
    tasks = write_rows(folder / "tasks.jsonl", messages)
    modalgate("eval", "run", tasks, "--config", CONFIG, "--out", folder, *options)


def _read(file: Path) -> list[Row]:
    rows = read_rows(file)
    for row in rows:
        if row["error"]:
            raise SystemExit(f"{file}: {row['id']} failed: {row['error']['message']}\nRun the command again to retry.")
    return rows


def _compare(task: str, native: list[Row], text: list[Row], folder: Path) -> Row:
    files = [
        write_rows(folder / f"{task}-{way}.jsonl", (row for row in rows if row["category"] == task))
        for way, rows in (("native", native), ("text", text))
    ]
    comparison: Row = json.loads(modalgate("eval", "compare", *files, "--json"))
    return comparison
