"""The knowledge base, and finding what in it bears on a case."""

import re
import tomllib
from dataclasses import dataclass
from datetime import date
from pathlib import Path

FOLDER = Path(__file__).parent.parent


@dataclass(frozen=True)
class Product:
    warranty_months: int
    manual: str = ""


_BASE = tomllib.loads((FOLDER / "knowledge.toml").read_text("utf-8-sig"))
RETURN_DAYS: int = _BASE["return_days"]
ACTIONS: dict[str, str] = _BASE["actions"]
SIGNALS: dict[str, str] = _BASE["signals"]
PRECEDENTS: list[dict[str, str]] = _BASE["precedents"]
PRODUCTS = {name: Product(**facts) for name, facts in _BASE["products"].items()}


def notes_on(case: str) -> list[str]:
    """Both reasoners get these, so that neither has to do sums with dates."""
    notes = [f"{signal} means: {meaning}" for signal, meaning in SIGNALS.items() if _shows(case, signal)]
    for name, product in PRODUCTS.items():
        if name.lower() in case.lower():
            notes += filter(None, [product.manual, _warranty(product, case)])
    return notes


def _shows(case: str, signal: str) -> bool:
    """Whether one sentence has all of the signal's words, as "the light is red" has for "red light"."""
    sentences = [set(re.findall(r"\w+", sentence)) for sentence in re.split(r"[.\n]", case.lower())]
    return any(words.issuperset(signal.lower().split()) for words in sentences)


def _warranty(product: Product, case: str) -> str | None:
    """Takes the case's earliest date for the purchase, and its latest for today."""
    dates = sorted(set(filter(None, map(_date, re.findall(r"\d{4}-\d\d-\d\d", case)))))
    if len(dates) < 2:
        return None
    bought, today = dates[0], dates[-1]
    months = (today.year - bought.year) * 12 + today.month - bought.month - (today.day < bought.day)
    return "The warranty is still valid." if months < product.warranty_months else "The warranty has expired."


def _date(text: str) -> date | None:
    try:
        return date.fromisoformat(text)
    except ValueError:
        return None
