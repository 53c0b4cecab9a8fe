"""Times a photograph's conversion, and finds the memory that small files with much in them take.

It needs ffmpeg and tesseract, which scripts/test installs.
"""

import base64
import re
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import HTTP, Proxy, arguments, call, echo_agent, heading, row, seconds, serve

Part = dict[str, str]


def made(source: str, options: str, name: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, name)
        subprocess.run(["ffmpeg", "-v", "error", "-f", "lavfi", "-i", source, *options.split(), file], check=True)
        return file.read_bytes()


def part(content: bytes, media_type: str) -> Part:
    return {"raw": base64.b64encode(content).decode(), "mediaType": media_type}


def conversion(binary: str, agent: str) -> None:
    photograph = made("mandelbrot=s=4032x3024,noise=alls=12", "-frames:v 1 -q:v 3", "a.jpg")
    body = call([part(photograph, "image/jpeg")])

    def convert(proxy: Proxy) -> None:
        with HTTP.open(f"{proxy.url}/agents/a", body) as reply:
            assert b"sourceMediaType" in reply.read()

    heading("A 12-megapixel JPEG", "To 1,568 pixels as", "Median of 11 whole calls")
    for target in ["image/jpeg", "image/png"]:
        config = agent.replace("[]", f"['{target}']") + "settings = { convert = true, max_side = 1568 }"
        with serve(binary, config) as proxy:
            times = [seconds(convert, proxy) for _ in range(11)]
        row(f"{len(photograph) / 1e6:.1f} MB", target, f"{statistics.median(times) * 1000:.0f} ms")


def memory(binary: str, agent: str) -> None:
    clips = [made(f"aevalsrc=0.00{n}:s=384000:d=590", "-sample_fmt s16 -frame_size 65535", "a.flac") for n in (1, 2)]
    pictures = [made(f"color={it}:s=8000x8000,format=rgba", "-frames:v 1", "a.png") for it in ("red", "blue")]
    deep = [made(f"color={it}:s=8000x8000,format=rgba64be", "-frames:v 1", "a.png") for it in ("red", "blue")]
    kinds = [("FLAC", "audio/flac", clips), ("PNG", "image/png", pictures), ("16-bit PNG", "image/png", deep)]
    heading("Two at once", "Each", "Peak resident memory")
    for name, media_type, files in kinds:
        with serve(binary, agent + "[transcoders.image]\nkind = 'ocr'") as proxy, ThreadPoolExecutor() as pool:
            list(pool.map(proxy.send, [part(file, media_type) for file in files]))
            peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{proxy.pid}/status").read_text())[0]
        row(name, f"{len(files[0]) / 1e3:.0f} kB", f"{int(peak) * 1024 / 1e6:.0f} MB")


def main() -> None:
    binary = arguments(__doc__).parse_args().binary
    with echo_agent() as agent:
        conversion(binary, agent)
        memory(binary, agent)


if __name__ == "__main__":
    main()
