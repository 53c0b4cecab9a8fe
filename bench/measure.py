"""Times reloads, transcoders and each language's policy, and prints Markdown tables.

It needs the models, tesseract and the toolchains that scripts/test installs.
"""

import base64
import hashlib
import json
import statistics
import subprocess
import time
from functools import partial

from harness import ROOT, SAMPLES, Proxy, arguments, echo_agent, heading, row, seconds, serve

BUNDLED = (ROOT / "policies/dist/capability-only.wasm").read_bytes()
LANGUAGES = ["c", "rust", "go", "javascript", "typescript", "python"]


def swap(proxy: Proxy, component: bytes) -> None:
    """Writes over the live policy, and waits until the new one decides."""
    (proxy.folder / "policies/live.wasm").write_bytes(component)
    while proxy.send({"text": "hi"})[0] != f"live@{hashlib.sha256(component).hexdigest()[:12]}":
        time.sleep(0.01)


def reloads(proxy: Proxy) -> None:
    # A custom section gives each version another digest, so that none is found in the cache.
    times = [seconds(partial(swap, proxy), BUNDLED + bytes([0, 3, 1, ord("v"), number])) for number in range(30)]
    heading("Swaps", "Median", "Longest")
    row(len(times), f"{statistics.median(times):.2f} s", f"{max(times):.2f} s")


def transcoders(proxy: Proxy) -> None:
    heading("Part", "First, with loading the model", "Median of the next 5")
    for name, media_type in [("speech.wav", "audio/wav"), ("screenshot.png", "image/png")]:
        # Bytes after the file's end keep it out of the cache.
        contents = [(SAMPLES / name).read_bytes() + bytes(2 * number) for number in range(6)]
        parts = [{"raw": base64.b64encode(it).decode(), "mediaType": media_type} for it in contents]
        first, *later = [seconds(proxy.send, part) for part in parts]
        row(name, f"{first:.1f} s", f"{statistics.median(later):.1f} s")


def bundled(binary: str) -> None:
    heading("Bundled policy", "Decision time")
    for name in ["capability-only", "priority-threshold", "text-bottleneck"]:
        command = [binary, "policy", "bench", name, "--cases", str(ROOT / "bench/cases.toml"), "--json"]
        cases = json.loads(subprocess.check_output(command))["cases"]
        row(name, f"{statistics.median(case['median_us'] for case in cases):.0f} µs")


def languages(binary: str, proxy: Proxy) -> None:
    def policy(*arguments: str) -> bytes:
        command = [binary, "policy", *arguments]
        return subprocess.run(command, cwd=proxy.folder, check=True, stdout=subprocess.PIPE).stdout

    heading("Language", "Component", "Reload time", "Decision time", "Memory per decision")
    for language in LANGUAGES:
        policy("new", f"in-{language}", "--lang", language)
        policy("build", f"in-{language}")
        component = (proxy.folder / f"in-{language}/in-{language}.wasm").read_bytes()
        loading = seconds(partial(swap, proxy), component)
        cases = json.loads(policy("bench", f"in-{language}", "--json"))["cases"]
        decision = statistics.median(case["median_us"] for case in cases)
        memory = max(case["memory_bytes"] for case in cases)
        row(
            language,
            f"{len(component) / 1e3:,.0f} kB",
            f"{loading:.1f} s",
            f"{decision:,.0f} µs",
            f"{memory / 2**20:.1f} MiB",
        )


def main() -> None:
    binary = arguments(__doc__).parse_args().binary
    with echo_agent() as agent, serve(binary, agent + "policy = 'live'", {"policies/live.wasm": BUNDLED}) as proxy:
        reloads(proxy)
        transcoders(proxy)
        bundled(binary)
        languages(binary, proxy)


if __name__ == "__main__":
    main()
