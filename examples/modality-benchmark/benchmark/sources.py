"""The public data sets, and how to get them."""

import shlex
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Source:
    owner: str
    name: str
    commit: str
    # A path that exists only if the right commit is checked out.
    landmark: str


SOUNDS = Source("karolpiczak", "ESC-10", "553c8f1743b9dba6b282e1323c3ca8fa76923448", "001 - Dog bark")
DIGITS = Source("Jakobovski", "free-spoken-digit-dataset", "26eb9aaf76e81b692f806f9140c2d2777410d7a1", "recordings")
GROCERIES = Source("marcusklasson", "GroceryStoreDataset", "fc80ba90f803d79d0383df52c5a4ac5de99ff6fc", "dataset")
INTENTS = Source("clinc", "oos-eval", "828f8093932c8fe6ca7936c3d2e52903b1c523de", "data/domains.json")


def require(data: Path) -> None:
    """Exits with the commands that get whatever is missing."""
    commands = []
    for source in SOUNDS, DIGITS, GROCERIES, INTENTS:
        folder = data / source.name
        if (folder / source.landmark).exists():
            continue
        quoted = shlex.quote(str(folder))
        if not (folder / ".git").exists():
            commands.append(f"git clone https://github.com/{source.owner}/{source.name} {quoted}")
        commands.append(f"git -C {quoted} checkout {source.commit}")
    if commands:
        raise SystemExit("\n  ".join([f"Data is missing from {data}. To get it, run:", *commands]))
