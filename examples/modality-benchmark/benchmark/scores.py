"""Sums up lines of results files."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from .command import Row


@dataclass(frozen=True)
class Score:
    accuracy: float
    # For 1,000 messages.
    cost: float
    native_share: float


def score(rows: Sequence[Row]) -> Score:
    return Score(
        accuracy=fmean(row["correct"] for row in rows),
        cost=1000 * fmean(row["cost"] for row in rows),
        native_share=fmean(_is_native(row) for row in rows),
    )


def of_task(rows: Sequence[Row], task: str) -> list[Row]:
    return [row for row in rows if row["category"] == task]


def hindsight(native: Sequence[Row], text: Sequence[Row], worth: float) -> list[Row]:
    """For each task, the results of the way whose right answers were worth more after its cost."""

    def value(rows: list[Row]) -> float:
        return fmean(worth * row["correct"] - row["cost"] for row in rows)

    tasks = dict.fromkeys(row["category"] for row in native)
    return [row for task in tasks for row in max(of_task(text, task), of_task(native, task), key=value)]


def last_third(stream: Sequence[Row]) -> list[Row]:
    return list(stream[len(stream) * 2 // 3 :])


def same_items(stream: Sequence[Row], results: Sequence[Row]) -> list[Row]:
    """What another policy did with a stream's items. The agent answers the same message in the same way each time."""
    by_id = {row["id"]: row for row in results}
    return [by_id[row["id"].partition("/")[0]] for row in stream]


def _is_native(row: Row) -> bool:
    return any(actions.get("native") for modality, actions in row["profile"].items() if modality != "text")
