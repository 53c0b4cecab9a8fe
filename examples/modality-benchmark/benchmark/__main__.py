"""Trains an agent on public data, sends test items through modalgate, and reports accuracy against cost."""

import argparse
import sys
import tomllib
from pathlib import Path

from . import CONFIG, FOLDER, evaluation, items, report, sources
from .server import Server
from .transcripts import Transcripts


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("run", description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER", help="where the data sets are, or are to go")
    parser.add_argument("--out", type=Path, default=FOLDER / "results", metavar="DIR", help="for results and caches")
    parser.add_argument("--limit", type=int, metavar="N", help="a trial, with at most N items in each split of a task")
    options = parser.parse_args()
    if options.limit is not None and options.limit < 1:
        parser.error("--limit must be at least 1")
    return options


def main() -> None:
    options = parse()
    data, out = options.data.resolve(), options.out.resolve()
    sources.require(data)
    server = Server()

    print("Speaking the calls and drawing the screenshots", file=sys.stderr)
    tasks = items.choose(data, out / "media", options.limit)

    transcripts = Transcripts(out / "transcripts")
    server.add_agent(transcripts.recorder())
    server.application.mount("/transcripts", transcripts.endpoint())
    for task in tasks:
        print(f"Transcoding the files of {task.name}", file=sys.stderr)
        transcripts.record(task)

    # Importing PyTorch takes seconds, which --help should not wait for.
    from .answerer import Answerer
    from .encoders import FileEncoder

    answerer = Answerer(FileEncoder(out / "features"))
    gains = {}
    for task in tasks:
        print(f"Training for {task.name}", file=sys.stderr)
        gains[task.name] = answerer.learn(task, transcripts)
    server.add_agent(answerer.agent())

    # A trial shares the caches, but its agent is trained on fewer items, so its results are kept apart.
    folder = out / f"limit-{options.limit}" if options.limit else out
    results = evaluation.evaluate(tasks, gains, folder)
    worth = tomllib.loads(CONFIG.read_text("utf-8"))["agents"]["answerer"]["settings"]["worth"]
    file = report.write(tasks, results, worth, folder)
    print(file.read_text("utf-8"))
    print(f"Wrote {file}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command continues from here.")
