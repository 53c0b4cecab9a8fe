"""Runs the modalgate binary, and reads and writes its JSON Lines files."""

import json
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def modalgate(*arguments: str | Path) -> str:
    """Returns the command's output. Its progress and its errors go to the terminal."""
    process = subprocess.run([os.environ["MODALGATE"], *arguments], stdout=subprocess.PIPE, text=True, check=False)
    if process.returncode != 0:
        raise SystemExit(f"modalgate {arguments[0]} {arguments[1]} failed")
    return process.stdout


def read_rows(file: Path) -> list[Row]:
    return [json.loads(line) for line in file.read_bytes().splitlines()]


def write_rows(file: Path, rows: Iterable[Row]) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return file
