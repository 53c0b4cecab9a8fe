"""Chooses each task's training, tuning and test items."""

import csv
import functools
import hashlib
import itertools
import json
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import TypeVar

from generator import speech

from . import FOLDER, screenshots, sources

SPLITS = ("train", "tune", "test")
TEST_ITEMS = 200
MEDIA_TYPES = {".wav": "audio/wav", ".ogg": "audio/ogg", ".jpg": "image/jpeg", ".png": "image/png"}

_WORDINGS: dict[str, list[str]] = tomllib.loads((FOLDER / "questions.toml").read_text("utf-8"))
TRAINING_QUESTIONS = {task: wordings[0::2] for task, wordings in _WORDINGS.items()}
TEST_QUESTIONS = {task: wordings[1::2] for task, wordings in _WORDINGS.items()}

T = TypeVar("T")


@dataclass(frozen=True)
class Item:
    file: Path
    answer: str

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.file.read_bytes()).hexdigest()


@dataclass(frozen=True)
class Task:
    name: str
    modality: str
    # What was expected before anything was measured.
    needs_file: bool
    train: list[Item]
    tune: list[Item]
    test: list[Item]

    @property
    def items(self) -> list[Item]:
        return self.train + self.tune + self.test


def choose(data: Path, media: Path, limit: int | None) -> list[Task]:
    """Files that have to be made go in `media`. With `limit`, no split has more items than that."""

    def sizes(train: int, tune: int) -> dict[str, int]:
        return {split: min(size, limit or size) for split, size in zip(SPLITS, (train, tune, TEST_ITEMS), strict=True)}

    def speak(words: str, file: Path, random: Random) -> None:
        speech.record(words, False, file, random)

    media.mkdir(parents=True, exist_ok=True)
    sounds = [_sounds(data, *size) for size in sizes(80, 80).items()]
    clips = [_clips(data, *size) for size in sizes(240, 60).items()]
    speakers = [[Item(clip, clip.name.split("_")[1]) for clip in split] for split in clips]
    digits = [[Item(clip, clip.name.split("_")[0]) for clip in split] for split in clips]
    products = [_products(data, *size) for size in sizes(243, 60).items()]
    calls = [_requests(data, "banking", *size, media, ".wav", speak) for size in sizes(240, 60).items()]
    chats = [_requests(data, "travel", *size, media, ".png", screenshots.draw) for size in sizes(150, 45).items()]
    return [
        Task("sound", "audio", True, *sounds),
        Task("speaker", "audio", True, *speakers),
        Task("product", "image", True, *products),
        Task("digit", "audio", False, *digits),
        Task("call", "audio", False, *calls),
        Task("screenshot", "image", False, *chats),
    ]


def _sounds(data: Path, split: str, count: int) -> list[Item]:
    # Clips that were cut from one recording are all in one fold.
    folds = {"train": "1", "tune": "2", "test": "345"}[split]
    files = sorted((data / sources.SOUNDS.name).glob(f"0*/[{folds}]-*.ogg"))
    items = [Item(file, file.parent.name.split(" - ")[1]) for file in files]
    return _sample(items, count, lambda item: item.answer)


def _clips(data: Path, split: str, count: int) -> list[Path]:
    # A file is DIGIT_SPEAKER_TAKE.wav, and the first five takes are the official test set.
    takes = {"train": range(10, 50), "tune": range(5, 10), "test": range(5)}[split]
    files = sorted((data / sources.DIGITS.name / "recordings").glob("*.wav"))
    files = [file for file in files if int(file.stem.split("_")[2]) in takes]
    return _sample(files, count, lambda file: file.stem.rpartition("_")[0])


def _products(data: Path, split: str, count: int) -> list[Item]:
    folder = data / sources.GROCERIES.name / "dataset"
    listing = folder / ("val.txt" if split == "tune" else f"{split}.txt")
    files = [folder / row[0] for row in csv.reader(listing.read_text("utf-8").splitlines())]
    return _sample([Item(file, file.parent.name) for file in files], count, lambda item: item.answer)


def _requests(
    data: Path, domain: str, split: str, count: int, media: Path, suffix: str, make: Callable[[str, Path, Random], None]
) -> list[Item]:
    folder = data / sources.INTENTS.name / "data"
    intents = json.loads((folder / "domains.json").read_bytes())[domain]
    rows = json.loads((folder / "data_full.json").read_bytes())["val" if split == "tune" else split]
    items = []
    for words, intent in _sample([row for row in rows if row[1] in intents], count, lambda row: row[1]):
        file = media / f"{hashlib.sha256(words.encode()).hexdigest()[:16]}{suffix}"
        if not file.exists():
            unfinished = media / f"unfinished{suffix}"
            make(words, unfinished, Random(words))
            unfinished.replace(file)
        items.append(Item(file, intent))
    return items


def _sample(population: Iterable[T], count: int, label: Callable[[T], str]) -> list[T]:
    """Takes from each label in turn, so a smaller sample is the start of a larger one."""
    shuffled = list(population)
    Random(1).shuffle(shuffled)
    groups = defaultdict(list)
    for member in shuffled:
        groups[label(member)].append(member)
    rounds = itertools.zip_longest(*groups.values())
    return [member for member in itertools.chain(*rounds) if member is not None][:count]
