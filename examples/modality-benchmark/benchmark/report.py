"""Writes the tables and the plot."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from . import plot
from .command import Row
from .evaluation import Results
from .items import Task
from .scores import Score, hindsight, last_third, of_task, same_items, score


def write(tasks: Sequence[Task], results: Results, worth: float, out: Path) -> Path:
    best = hindsight(results.native, results.text, worth)
    tails = {share: last_third(rows) for share, rows in results.adaptive.items()}
    tail = next(iter(tails.values()))

    # Every point is for the same messages, so that none gains from an easier mix of tasks.
    def on_tail(rows: Sequence[Row]) -> Score:
        return score(same_items(tail, rows))

    fixed = {"All as text": on_tail(results.text), "All native": on_tail(results.native)}
    learned = {f"adaptive, feedback on {share:.0%}": score(rows) for share, rows in tails.items()}
    points = fixed | {"Best for each task, in hindsight": on_tail(best)} | learned
    sweep = {f"θ = {threshold:g}": on_tail(rows) for threshold, rows in results.sweep.items()}
    (out / "accuracy-cost.svg").write_text(plot.draw(points, sweep), "utf-8")

    length = len(next(iter(results.adaptive.values())))
    sections = [
        "# Where native routing pays",
        "Costs are in dollars for 1,000 messages, at the prices assumed in `modalgate.toml`.",
        "## Each task",
        _tasks(tasks, results, best),
        "## Each policy",
        f"These figures are for the last {len(tail):,} messages of a mixed stream of {length:,}.",
        "![Accuracy against cost](accuracy-cost.svg)",
        _policies(points | sweep),
        "## What `adaptive` learned",
        "Each task's accuracy over the same messages, and the share of them that `adaptive` sent natively.",
        _learning(tasks, results, tails),
        "## Estimates",
        "The accuracy of `priority-threshold` on all test items, as estimated from an experiment and as it really was.",
        _estimates(results),
    ]
    report = out / "report.md"
    report.write_text("\n\n".join(sections) + "\n", "utf-8")
    return report


def _tasks(tasks: Sequence[Task], results: Results, best: Sequence[Row]) -> str:
    def line(task: Task) -> list[str]:
        comparison = results.comparisons[task.name]
        difference, low, high = (f"{100 * comparison[key]:+.1f}" for key in ("difference", "ci_low", "ci_high"))
        return [
            f"`{task.name}`",
            "File" if task.needs_file else "Text",
            str(comparison["tasks"]),
            f"{comparison['accuracy_a']:.1%}",
            f"{comparison['accuracy_b']:.1%}",
            f"{difference} ({low} to {high})",
            ", ".join(f"{1000 * comparison[side]['mean_cost']:.2f}" for side in "ab"),
            "Native" if score(of_task(best, task.name)).native_share else "Text",
            f"{results.priorities[task.name]:g}",
        ]

    header = ["Task", "Expected to need", "Items", "Native", "Text", "Native − text, in points (95% interval)"]
    return _table([*header, "Cost: native, text", "Best in hindsight", "Priority"], map(line, tasks))


def _policies(scores: dict[str, Score]) -> str:
    lines = ([name, f"{it.accuracy:.1%}", f"{it.cost:.2f}", f"{it.native_share:.0%}"] for name, it in scores.items())
    return _table(["Policy", "Accuracy", "Cost", "Sent natively"], lines)


def _learning(tasks: Sequence[Task], results: Results, tails: dict[float, list[Row]]) -> str:
    def line(task: Task) -> list[str]:
        streams = [of_task(rows, task.name) for rows in tails.values()]
        cells = [f"`{task.name}`", str(len(streams[0]))]
        if not streams[0]:
            return cells
        cells += [f"{score(same_items(streams[0], rows)).accuracy:.1%}" for rows in (results.native, results.text)]
        for learned in map(score, streams):
            cells += [f"{learned.accuracy:.1%}", f"{learned.native_share:.0%}"]
        return cells

    header = ["Task", "Messages", "All native", "All as text"]
    for share in tails:
        header += [f"Feedback on {share:.0%}", "Sent natively"]
    return _table(header, map(line, tasks))


def _estimates(results: Results) -> str:
    def line(row: Row) -> list[str]:
        estimate = "Too little traffic"
        if row["value"] is not None:
            estimate = f"{row['value']:.1%} ({row['low']:.1%} to {row['high']:.1%})"
        real = score(results.sweep[row["threshold"]]).accuracy
        return [f"{row['threshold']:g}", estimate, f"{row['coverage']:.0%}", f"{real:.1%}"]

    return _table(
        ["θ", "Estimate (95% interval)", "Traffic that supports it", "Really run"], map(line, results.estimates)
    )


def _table(header: list[str], lines: Iterable[list[str]]) -> str:
    rows = [f"| {' | '.join(cells)} |" for cells in (header, *lines)]
    return "\n".join([rows[0], "|---" * len(header) + "|", *rows[1:]])
