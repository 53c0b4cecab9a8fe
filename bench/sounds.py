"""Counts how many everyday sounds become words, and how many spoken digits arrive, with the default transcoder."""

import base64
import re
import statistics
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from harness import Proxy, arguments, echo_agent, heading, row, serve
from speech import DIGITS, words

NO_SPEECH, UNCLEAR = "(The audio contains no speech.)", "(unclear speech)"
KINDS = ["The right word", "Other words", "Unclear speech", "No speech"]


def kind_of(text: str, said: str | None) -> str:
    if text == NO_SPEECH:
        return "No speech"
    if not re.sub(r"Channel \d:", "", text).replace(UNCLEAR, "").strip():
        return "Unclear speech"
    return "The right word" if words(text) == [said] else "Other words"


def judge(proxy: Proxy, name: str, clips: list[Path], said: Callable[[Path], str | None]) -> None:
    kinds, times = Counter[str](), []
    for clip in clips:
        started = time.perf_counter()
        _, text = proxy.send({"raw": base64.b64encode(clip.read_bytes()).decode(), "filename": clip.name})
        times.append(time.perf_counter() - started)
        kinds[kind_of(text, said(clip))] += 1
    row(name, len(clips), *(kinds[it] for it in KINDS), f"{statistics.median(times):.2f} s")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("data", type=Path, help="the modality benchmark's data folder")
    options = parser.parse_args()
    # All thresholds but that for a repeated word were chosen on other folds and takes.
    folders = sorted(options.data.glob("ESC-10/0*"))
    sounds = [clip for folder in folders for clip in sorted(folder.glob("[345]-*.ogg"))[::2][:10]]
    digits = sorted(options.data.glob("free-spoken-digit-dataset/recordings/*_[01].wav"))
    with echo_agent() as agent, serve(options.binary, agent) as proxy:
        heading("Clips", "Number", *KINDS, "Median time")
        judge(proxy, "Everyday sounds", sounds, lambda _: None)
        judge(proxy, "Spoken digits", digits, lambda clip: DIGITS[int(clip.name[0])])


if __name__ == "__main__":
    main()
