"""Measures on public data where sending a file natively is worth its cost."""

from pathlib import Path

FOLDER = Path(__file__).parent.parent
CONFIG = FOLDER / "modalgate.toml"
