"""Draws and speaks Presidio's labelled texts, has `redact` mask the files, and sees what other readers can still make out.

It needs tesseract, pdftotext and the support desk example's Python environment. The data is data/synth_dataset_v2.json in
https://github.com/microsoft/presidio-research and the recordings of https://github.com/Jakobovski/free-spoken-digit-dataset.
"""

import base64
import functools
import io
import json
import random
import re
import statistics
import subprocess
import textwrap
import time
import wave
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy
from harness import HTTP, Proxy, arguments, echo_agent, heading, row, serve
from PIL import Image, ImageDraw, ImageFilter, ImageFont

FONT = "/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf"
KINDS = {"CREDIT_CARD", "EMAIL_ADDRESS", "IBAN_CODE", "PHONE_NUMBER", "US_SSN"}
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
RATE = 16_000

# So many letters or digits of a value in a row count as the value.
PIECE = 7


@dataclass
class Item:
    file: bytes
    media_type: str
    values: list[str]
    # Reads the file, or its masked form, without the proxy.
    read: Callable[[bytes], str]
    # What its time is divided by: its pages, or its seconds.
    units: float = 1
    # The words around its values.
    others: str = ""


def symbols(text: str) -> str:
    words = re.findall(r"[^\W_]+", text.lower())
    return "".join(str(DIGITS.index(it)) if it in DIGITS else it for it in words)


def is_legible(value: str, text: str) -> bool:
    value, text = symbols(value), symbols(text)
    return any(value[at : at + PIECE] in text for at in range(max(1, len(value) - PIECE + 1)))


def output(*command: str, given: bytes) -> bytes:
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout


def saved(image: Image.Image, kind: str) -> bytes:
    file = io.BytesIO()
    image.save(file, kind)
    return file.getvalue()


def tesseract(file: bytes, angle: float = 0) -> str:
    """It is told which way up the picture is."""
    image = Image.open(io.BytesIO(file)).convert("L").rotate(-angle, Image.Resampling.BICUBIC, True, fillcolor=128)
    return output("env", "OMP_THREAD_LIMIT=1", "tesseract", "-", "-", given=saved(image, "PNG")).decode()


def pdf_text(file: bytes) -> str:
    return output("pdftotext", "-", "-", given=file).decode()


def pdf_look(file: bytes) -> str:
    return tesseract(output("pdftoppm", "-r", "200", "-gray", "-", given=file))


@functools.cache
def whisper() -> Any:
    from transformers import pipeline  # type: ignore[import-not-found]

    return pipeline("automatic-speech-recognition", "openai/whisper-small")


def samples_of(file: bytes) -> numpy.ndarray:
    raw = output("ffmpeg", "-i", "-", "-ar", str(RATE), "-ac", "1", "-f", "f32le", "-", given=file)
    return numpy.frombuffer(raw, numpy.float32)


def hear(file: bytes, number: slice | None = None) -> str:
    """Whisper skips a `number` in another voice than the rest, so it gets that by itself."""
    samples, settings = samples_of(file), {"language": "en", "num_beams": 1, "max_new_tokens": 96}
    pieces = [samples[number], numpy.delete(samples, number)] if number else [samples]
    return " ".join(whisper()(it.copy(), generate_kwargs=settings)["text"] for it in pieces)


@functools.cache
def voice() -> Any:
    from huggingface_hub import hf_hub_download  # type: ignore[import-not-found]
    from piper import PiperVoice  # type: ignore[import-not-found]

    model = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", model + it) for it in ("", ".json")))


def spoken(text: str) -> numpy.ndarray:
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        voice().synthesize_wav(text, writer)
    return samples_of(file.getvalue())


def clip(pieces: list[numpy.ndarray], values: list[str], others: str, number: slice | None = None) -> Item:
    samples, file = numpy.concatenate(pieces), io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, RATE, 0, "NONE", ""))
        writer.writeframes((samples.clip(-1, 1) * 32_767).astype("<i2").tobytes())
    return Item(file.getvalue(), "audio/wav", values, lambda it: hear(it, number), len(samples) / RATE, others)


def values_of(*samples: Any) -> list[str]:
    return [span["entity_value"] for it in samples for span in it["spans"] if span["entity_type"] in KINDS]


def others_of(*samples: Any) -> str:
    return functools.reduce(
        lambda text, it: text.replace(it, " "), values_of(*samples), " ".join(it["full_text"] for it in samples)
    )


def lines_of(width: int, *samples: Any) -> list[str]:
    lines = [line for it in samples for line in it["full_text"].splitlines()]
    return [piece for line in lines for piece in textwrap.wrap(line, width, break_on_hyphens=False)]


def drawn(lines: list[str], size: tuple[int, int], height: int, colours: tuple[str, str]) -> Image.Image:
    image = Image.new("RGB", size, colours[0])
    font = ImageFont.truetype(FONT, height)
    ImageDraw.Draw(image).multiline_text(
        (2 * height, 2 * height), "\n".join(lines), colours[1], font, spacing=height // 2
    )
    return image


def screenshots(samples: list[Any]) -> Iterator[Item]:
    for number, sample in enumerate(samples):
        image = drawn(lines_of(90, sample), (1280, 720), 20, [("white", "black"), ("#202124", "#e8eaed")][number % 2])
        yield Item(saved(image, "PNG"), "image/png", values_of(sample), tesseract, 1, others_of(sample))


def photographs(samples: list[Any]) -> Iterator[Item]:
    """A slip of paper on a table, at any angle, blurred, unevenly lit and noisy."""
    generator = numpy.random.default_rng(25)
    for sample in samples:
        lines, angle = lines_of(50, sample), generator.uniform(0, 360)
        slip = drawn(lines, (1000, 130 + 42 * len(lines)), 30, ("#f0ece0", "#202020")).convert("RGBA")
        slip, table = slip.rotate(angle, Image.Resampling.BICUBIC, True), Image.new("RGB", (1600, 1400), "#8a6742")
        table.paste(slip, ((1600 - slip.width) // 2, (1400 - slip.height) // 2), slip)
        lit = numpy.array(table.filter(ImageFilter.GaussianBlur(1))) * numpy.linspace(1.05, 0.7, 1600)[:, None]
        image = Image.fromarray((lit + generator.normal(0, 5, lit.shape)).clip(0, 255).astype("uint8"))
        read = functools.partial(tesseract, angle=angle)
        yield Item(saved(image, "JPEG"), "image/jpeg", values_of(sample), read, 1, others_of(sample))


def pdfs(samples: list[Any], read: Callable[[bytes], str], is_scan: bool = False) -> Iterator[Item]:
    """Each has one page with four texts."""
    from fpdf import FPDF

    for first in range(0, len(samples), 4):
        some, pdf = samples[first : first + 4], FPDF()
        pdf.add_font("sans", fname=FONT)
        pdf.set_font("sans", size=10)
        pdf.add_page()
        if is_scan:
            pdf.image(drawn(lines_of(90, *some), (1654, 2339), 28, ("white", "black")), 0, 0, 210)
        else:
            pdf.multi_cell(0, 5, "\n".join(lines_of(90, *some)), align="L")
        yield Item(bytes(pdf.output()), "application/pdf", values_of(*some), read, 1, others_of(*some))


def synthetic_speech(samples: list[Any]) -> Iterator[Item]:
    """Card and phone numbers, read out digit by digit in groups of four."""
    for sample in samples:
        text = sample["full_text"]
        for value in values_of(sample):
            groups = textwrap.wrap(re.sub(r"\D", "", value), 4)
            text = text.replace(value, ", ".join(" ".join(DIGITS[int(it)] for it in group) for group in groups))
        yield clip([spoken(text)], values_of(sample), others_of(sample))


def human_digits(samples: list[Any], recordings: Path) -> Iterator[Item]:
    """Card numbers that are joined from one person's recorded digits, between two synthetic sentences."""
    generator, speakers = random.Random(25), sorted({it.name.split("_")[1] for it in recordings.glob("*.wav")})
    before, after = "Please put the new lamp on this one.", "And send the receipt to my office."
    for number, sample in enumerate(samples):
        value, pieces = values_of(sample)[0], [spoken(before)]
        for place, digit in enumerate(value):
            name = f"{digit}_{speakers[number % len(speakers)]}_{generator.randrange(50)}.wav"
            said = samples_of((recordings / name).read_bytes())
            pieces += [numpy.zeros(RATE * (4 if place % 4 == 0 else 1) // 10), said / abs(said).max() / 2]
        digits = slice(len(pieces[0]), sum(map(len, pieces)))
        yield clip([*pieces, numpy.zeros(RATE // 2), spoken(after)], [value], f"{before} {after}", digits)


def measure(name: str, items: Iterator[Item], proxy: Proxy, lists_misses: bool) -> None:
    counts, times = Counter[str](), []
    for item in items:
        started = time.perf_counter()
        _, got = proxy.echo({"raw": base64.b64encode(item.file).decode(), "mediaType": item.media_type})
        times.append((time.perf_counter() - started) / item.units)
        before, after = item.read(item.file), got["text"] if "text" in got else item.read(base64.b64decode(got["raw"]))
        legible = [it for it in item.values if is_legible(it, before)]
        left = [it for it in item.values if is_legible(it, after)]
        with HTTP.open(f"{proxy.admin}/api/v1/decisions?limit=1") as reply:
            reason = json.load(reply)["decisions"][0]["guards"][0]["reason"]
        # The log says how many values were found, and not which. A legible one beyond the missing ones was found.
        unfound = max(0, len(item.values) - sum(map(int, re.findall(r"\d+", reason))))
        words = [Counter(re.findall(r"[^\W\d_]+", it.lower())) for it in (item.others, before, after)]
        counts.update(files=1, text="text" in got, values=len(item.values), legible=len(legible))
        counts.update(unfound=min(len(left), unfound), found=max(0, len(left) - unfound))
        counts.update(words=(words[0] & words[1]).total(), kept=(words[0] & words[1] & words[2]).total())
        if lists_misses and (left or "text" in got or words[0] & words[1] - words[2]):
            print(f"{reason}: {left} in {after!r}, which was {before!r}")
    row(
        name,
        f"{counts['files'] - counts['text']} of {counts['files']}",
        f"{counts['legible']} of {counts['values']}",
        counts["found"],
        counts["unfound"],
        f"{counts['kept'] / counts['words']:.1%}",
        f"{statistics.median(times):.2f} s",
    )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("data", type=Path, help="synth_dataset_v2.json")
    parser.add_argument("recordings", type=Path, help="the folder of spoken digits")
    parser.add_argument("--tuning", action="store_true", help="use the half that is for tuning, and list its misses")
    parser.add_argument("--count", type=int, default=24, help="how many texts each row has")
    parser.add_argument("--only", default="", help="only the rows whose names match this")
    options = parser.parse_args()
    samples = [it for it in json.loads(options.data.read_bytes())[0 if options.tuning else 1 :: 2] if values_of(it)]
    short = [it for it in samples if len(it["full_text"]) < 110 and not re.search("[a-zA-Z]", "".join(values_of(it)))]
    cards = [
        it
        for it in samples
        if any(span["entity_type"] == "CREDIT_CARD" for span in it["spans"]) and values_of(it)[0].isdigit()
    ]
    some = samples[: options.count]
    rows = {
        "Screenshots, by tesseract": screenshots(some),
        "Photographs at any angle, by tesseract": photographs(some),
        "PDFs, by `pdftotext`": pdfs(some, pdf_text),
        "PDFs, by tesseract": pdfs(some[::-1], pdf_look),
        "Scanned PDFs, by tesseract": pdfs(some, pdf_look, is_scan=True),
        "Synthetic speech, by Whisper small": synthetic_speech(short[: options.count // 2]),
        "Human digits, by Whisper small": human_digits(cards[: options.count // 2], options.recordings),
    }
    heading(
        "Files",
        "Stayed files",
        "Values legible before",
        "After, of those found",
        "After, not found",
        "Other words kept",
        "Time",
    )
    with echo_agent("*/*") as agent, serve(options.binary, "guards = [{ policy = 'redact' }]\n" + agent) as proxy:
        for name, items in rows.items():
            if re.search(options.only, name):
                measure(name, items, proxy, options.tuning)


if __name__ == "__main__":
    main()
