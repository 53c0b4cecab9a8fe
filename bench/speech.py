"""Compares Whisper's default settings with full windows and with 32-bit weights, by word errors and time.

It needs ffmpeg and pocketsphinx-testdata, which scripts/test installs.
"""

import base64
import json
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Proxy, arguments, echo_agent, heading, row, serve

RECORDINGS = Path("/usr/share/pocketsphinx/test/data")
NOISE = "anoisesrc=a=0.08:c=pink:seed=1[noise];[0][noise]amix=duration=first"
CHANNELS = {"as recorded": [], "telephone": ["-ar", "8000", "-c:a", "pcm_mulaw"], "noisy": ["-filter_complex", NOISE]}
DIGITS = dict(enumerate(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]))

Clip = tuple[bytes, str]


def recordings(options: list[str]) -> Iterator[Clip]:
    for listing in [RECORDINGS / "librivox/transcription", RECORDINGS / "cards/cards.transcription"]:
        for said, name in re.findall(r"<s>(.*)</s> \((.*)\)", listing.read_text()):
            command = ["ffmpeg", "-v", "error", "-i", f"{listing.parent}/{name}.wav", *options, "-f", "wav", "-"]
            yield subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout, said


def spoken_in(tasks: Path) -> Iterator[Clip]:
    for task in map(json.loads, tasks.read_text().splitlines()):
        if said := task["note"]["spoken"]:
            yield (tasks.parent / task["parts"][1]["file"]).read_bytes(), said


def words(text: str) -> list[str]:
    return [DIGITS[int(it)] if it.isdigit() else it for it in re.findall(r"[a-z']+|10|\d", text.lower())]


def word_errors(said: list[str], heard: list[str]) -> int:
    above = list(range(len(heard) + 1))
    for word in said:
        line = [above[0] + 1]
        for at, other in enumerate(heard):
            line.append(min(above[at] + (word != other), above[at + 1] + 1, line[at] + 1))
        above = line
    return above[-1]


def judge(proxy: Proxy, clips: list[Clip]) -> str:
    errors, times = 0, []
    for content, said in clips:
        started = time.perf_counter()
        _, heard = proxy.send({"raw": base64.b64encode(content).decode(), "mediaType": "audio/wav"})
        times.append(time.perf_counter() - started)
        errors += word_errors(words(said), words(heard))
    return f"{errors} errors, {statistics.mean(times):.2f} s"


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--tasks", type=Path, help="the support desk's tasks.jsonl, for its synthetic speech")
    options = parser.parse_args()
    sets = {f"People, {name}": list(recordings(channel)) for name, channel in CHANNELS.items()}
    if options.tasks:
        sets["Synthetic"] = list(spoken_in(options.tasks))
    with (
        echo_agent() as agent,
        serve(options.binary, agent) as default,
        serve(options.binary, agent + "[transcoders.audio]\nshort_windows = false") as full,
        serve(options.binary, agent + "[transcoders.audio]\nquantize = false") as floats,
    ):
        heading("Speech", "Clips", "Words", "Default", "Full windows", "32-bit weights")
        for name, clips in sets.items():
            results = [judge(proxy, clips) for proxy in (default, full, floats)]
            row(name, len(clips), sum(len(words(said)) for _, said in clips), *results)


if __name__ == "__main__":
    main()
