"""Counts the spreadsheets whose text has the cells that LibreOffice reads in them, in their order. Needs `soffice`."""

import base64
import math
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from harness import Proxy, arguments, echo_agent, heading, row, serve

NAMES = ("table", "office", "text", "drawing")
TABLE, OFFICE, TEXT, DRAW = (f"{{urn:oasis:names:tc:opendocument:xmlns:{it}:1.0}}" for it in NAMES)


def plain(text: str) -> str:
    return re.sub(r"\s|~~|</?su[bp]>|<br>", "", text).casefold()


def numbers(text: str) -> list[int]:
    """Those of a date or a time, without the zeros at its end."""
    return [int(it) for it in re.findall(r"\d+", re.sub(r"(\D0+)+\D?$", "", re.sub(r"\.\d+", "", text)))]


@dataclass
class Cell:
    shown: str
    number: float | None
    moment: str | None
    is_formula: bool

    def is_read_as(self, text: str) -> bool:
        """A number may have any format that keeps its value, a date may be in ISO's form, and 1 may be TRUE."""
        text = re.sub(r"(?<=.) \((?:\w+://|mailto:|Comment: ).*\)$|^\[(.*)\]\(.*\)$", lambda it: it[1] or "", text)
        if plain(text) == plain(self.shown):
            return True
        if text in ("FALSE", "TRUE"):
            return self.number == (text == "TRUE")
        if self.moment:
            return numbers(text) == numbers(self.moment)
        try:
            number = float(re.sub(r"[,$€£¥%\s]", "", text)) / (100 if text.endswith("%") else 1)
        except ValueError:
            return False
        return self.number is not None and math.isclose(number, self.number) and not re.match(r"0\d", self.shown)


def libreoffices(flat: Path) -> Iterator[Cell]:
    sheets = ElementTree.parse(flat).findall(f"{OFFICE}body/{OFFICE}spreadsheet/{TABLE}table")
    # What a workbook has cached of others that it links to is on none of its sheets.
    sheets = [it for it in sheets if not it.get(f"{TABLE}name", "").startswith("'file:")]
    # A chart holds a copy of its data, and an embedded workbook its own.
    embedded = {node for it in sheets for frame in it.iter(f"{DRAW}frame") for node in frame.iter()}
    for line in (node for it in sheets for node in it.iter(f"{TABLE}table-row") if node not in embedded):
        cells = []
        for cell in line:
            if shown := " ".join("".join(it.itertext()) for it in cell.findall(f"{TEXT}p")).strip():
                value = cell.get(f"{OFFICE}value")
                moment = cell.get(f"{OFFICE}date-value") or cell.get(f"{OFFICE}time-value")
                copies = int(cell.get(f"{TABLE}number-columns-repeated", 1))
                cells += [
                    Cell(shown, float(value) if value else None, moment, f"{TABLE}formula" in cell.attrib)
                ] * copies
        for _ in range(int(line.get(f"{TABLE}number-rows-repeated", 1)) if cells else 0):
            yield from cells


def converted(file: Path, cache: Path) -> Path:
    """Where LibreOffice has saved the file as flat XML, if it could within 20 s."""
    flat = cache / file.suffix[1:] / f"{file.stem}.fods"
    if not flat.exists():
        convert = ["timeout", "--signal=KILL", "20", "soffice", "--headless", "--convert-to", "fods", "--outdir"]
        subprocess.run([*convert, flat.parent, file], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)
    return flat


def difference(proxy: Proxy, file: Path, flat: Path) -> tuple[str, str]:
    """The kind of the gravest difference, and the first of that kind."""
    try:
        _, text = proxy.send({"raw": base64.b64encode(file.read_bytes()).decode(), "filename": file.name})
    except SystemExit as refusal:
        return "Refused", str(refusal).rpartition(" by file: ")[2]
    lines = [it for it in text.splitlines() if it and not it.startswith("#") and not re.fullmatch(r"(\| --- )+\|", it)]
    cells = [it.strip().replace("\\|", "|") for line in lines for it in re.split(r"(?<!\\)\||\t", line) if it.strip()]
    recalculated = None
    for place, cell in enumerate(libreoffices(flat)):
        if place >= len(cells) or not cell.is_read_as(cells[place]):
            example = f"{cell.shown[:40]!r} is read as {''.join(cells[place : place + 1])[:40]!r}"
            if not cell.is_formula:
                return "Differs", example
            recalculated = recalculated or ("Differs only in formulas' values", example)
    return recalculated or ("Agrees", "")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("folder", type=Path, help="a folder of spreadsheets")
    parser.add_argument("--cache", type=Path, help="where to keep LibreOffice's readings for the next run")
    options = parser.parse_args()
    files = sorted(it for it in options.folder.iterdir() if it.suffix in (".xls", ".xlsx", ".xlsm", ".ods"))
    counts = Counter[str]()
    with tempfile.TemporaryDirectory() as out, echo_agent() as agent, serve(options.binary, agent) as proxy:
        heading("File", "Result", "Example")
        for file in files:
            flat = converted(file, options.cache or Path(out))
            kind, example = difference(proxy, file, flat) if flat.exists() else ("LibreOffice cannot open it", "")
            counts[kind] += 1
            if kind != "Agrees":
                row(file.name, kind, example)
    heading(*counts)
    row(*counts.values())


if __name__ == "__main__":
    main()
