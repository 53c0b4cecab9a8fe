"""Reads the manual's Markdown: its code blocks, headings and links."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@dataclass
class Block:
    language: str
    text: str
    # The paragraph before the block, on one line.
    lead: str

    @property
    def file(self):
        """The file that the lead ends by naming, as in "Save this as `agent.py`:"."""
        named = re.search(r"`([\w/]+\.\w+)`:$", self.lead)
        return named and named[1]


def read(page):
    return (ROOT / page).read_text()


def blocks(page, section=None):
    text = read(page)
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return [
        Block(fence[1], fence[2], " ".join(text[: fence.start()].strip().split("\n\n")[-1].split()))
        for fence in FENCE.finditer(text)
    ]


def tutorial_file(name):
    return next(block.text for block in blocks("docs/tutorial.md") if block.file == name)


def prose(page):
    return FENCE.sub("", read(page))


def headings(page, level="#+"):
    return re.findall(rf"^{level} (.+)", prose(page), re.MULTILINE)


def anchors(page):
    """As GitHub makes them, with a number after a repeated heading."""
    slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings(page)]
    return {f"{slug}-{n}" if n else slug for slug in slugs for n in range(slugs.count(slug))}


def links(page):
    text = re.sub(r"`[^`]*`", "code", prose(page))
    return re.findall(r"\]\(([^)\s]+)", text) + re.findall(r"^\[[^\]]+\]: (\S+)", text, re.MULTILINE)
