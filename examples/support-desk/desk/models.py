"""What the agents ask of a model, and the settings that say which model answers."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Media:
    content: bytes
    media_type: str


@dataclass(frozen=True)
class Briefing:
    instructions: str
    # Questions, each with its right answer.
    examples: tuple[tuple[str, str], ...]

    def messages(self) -> list[dict[str, str]]:
        messages = [{"role": "system", "content": self.instructions}]
        for question, answer in self.examples:
            messages += [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        return messages


class Listener(Protocol):
    def listen(self, clip: Media) -> str: ...


class Viewer(Protocol):
    def look(self, picture: Media, question: str) -> str: ...


class Thinker(Protocol):
    def think(self, briefing: Briefing, question: str) -> str: ...


@dataclass(frozen=True)
class Setting:
    model: str
    url: str | None = None
    key_env: str | None = None
    chat: bool = False


def read_settings(file: Path) -> dict[str, Setting]:
    try:
        tables = tomllib.loads(file.read_text("utf-8-sig"))
        return {agent: Setting(**tables[agent]) for agent in ("voice", "vision", "text")}
    except KeyError as missing:
        raise SystemExit(f"{file}: the table {missing} is missing") from None
    except (OSError, ValueError, TypeError) as error:
        raise SystemExit(f"{file}: {error}") from None
