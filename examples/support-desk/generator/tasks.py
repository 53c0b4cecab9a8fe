"""Writes the cases as a tasks file for `modalgate eval run`, with their media beside it."""

import json
from pathlib import Path
from random import Random

from . import speech
from .cases import CATEGORIES

PRIORITIES = ["low", "normal", "high"]


def generate(file: Path, seed: int) -> None:
    """The categories take turns, so that the first few tasks have one of each."""
    (file.parent / "media").mkdir(parents=True, exist_ok=True)
    turns = sorted((number, category) for category, (_, count) in CATEGORIES.items() for number in range(count))
    lines = [json.dumps(_task(category, number, file.parent, seed)) for number, category in turns]
    file.write_text("\n".join(lines) + "\n")


def _task(category: str, number: int, folder: Path, seed: int) -> dict[str, object]:
    name = f"{category}_{number + 1:02}"
    random = Random(f"{seed} {name}")
    case = CATEGORIES[category][0](number, random)
    parts = [{"text": case.written}]
    if case.spoken:
        speech.record(case.spoken, case.is_angry, folder / f"media/{name}.wav", random)
        parts.append({"file": f"media/{name}.wav"})
    if case.picture:
        case.picture.save(folder / f"media/{name}.png")
        parts.append({"file": f"media/{name}.png"})
    task = {"id": name, "category": category, "priority": random.choice(PRIORITIES), "parts": parts}
    return {**task, "expected": case.action, "note": {"spoken": case.spoken}}
