"""Makes the tasks, starts the three agents, and runs modalgate in front of them."""

import argparse
import os
import signal
import subprocess
import sys
from pathlib import Path

from generator.tasks import generate

from .knowledge import FOLDER
from .models import read_settings

PIPELINES = ["capability-only", "text-bottleneck"]


def parse() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser("run", description=__doc__, epilog="Other options go to modalgate.")
    parser.allow_abbrev = False
    parser.add_argument("job", choices=["serve", "eval"], help="serve, if it is left out")
    parser.add_argument("--reasoner", choices=["model", "rules"], default="model", help="how the text agent decides")
    parser.add_argument("--models", type=Path, default=FOLDER / "models.toml", help="the agents' models")
    parser.add_argument("--tasks", type=Path, default=FOLDER / "tasks", help="the folder for the generated tasks")
    parser.add_argument("--seed", type=int, default=1, help="for the tasks, if their folder has none yet")
    parser.add_argument("--out", type=Path, help="the folder for results; results/REASONER by default")
    parser.add_argument("--port", type=int, default=8101, help="the first of three ports, or 0 for any")
    # Said outright, or the value of one of modalgate's options would be taken for the job.
    given = sys.argv[1:]
    return parser.parse_known_args(given if given and not given[0].startswith("-") else ["serve", *given])


def modalgate(*arguments: str | Path) -> None:
    process = subprocess.Popen([os.environ["MODALGATE"], *arguments])
    # The agents must outlive the proxy's drain. Ctrl-C reaches the proxy by itself.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    if process.wait() != 0:
        sys.exit(1)


def main() -> None:
    options, rest = parse()
    settings = read_settings(options.models)
    tasks = options.tasks / "tasks.jsonl"
    if not tasks.exists():
        print(f"Making the tasks in {options.tasks}", file=sys.stderr)
        generate(tasks, options.seed)

    print("Loading the agents' models", file=sys.stderr)
    from . import team  # Importing PyTorch takes seconds, which --help should not wait for.

    agents = team.assemble(settings, options.reasoner)
    team.warm_up(agents, options.tasks / "media")
    rest += ["--config", str(FOLDER / "modalgate.toml")]
    for offset, agent in enumerate(agents):
        rest += ["--agent", f"{agent.name}={team.serve(agent, options.port and options.port + offset)}"]

    if options.job == "serve":
        return modalgate("serve", *rest)
    out = options.out or FOLDER / "results" / options.reasoner
    modalgate("eval", "run", tasks, "--out", out, *(f"--policy={name}" for name in PIPELINES), *rest)
    modalgate("eval", "compare", *(out / f"{name}.jsonl" for name in PIPELINES), "--html", out / "comparison.html")


if __name__ == "__main__":
    main()
