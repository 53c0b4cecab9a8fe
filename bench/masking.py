"""Measures how much of the labelled personal data in Presidio's synthetic texts `redact` masks, and what else it masks.

The data is data/synth_dataset_v2.json in https://github.com/microsoft/presidio-research.
"""

import json
import re
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.request import Request

from harness import HTTP, Proxy, arguments, echo_agent, heading, row, serve

KINDS = {
    "CREDIT_CARD": "Card numbers",
    "EMAIL_ADDRESS": "E-mail addresses",
    "IBAN_CODE": "IBANs",
    "PHONE_NUMBER": "Phone numbers",
    "US_SSN": "Social Security numbers",
    "IP_ADDRESS": "IP addresses",
    "PERSON": "Names",
    "STREET_ADDRESS": "Street addresses",
}
GUARD = "guards = [{ policy = 'redact', settings.kinds = ['card', 'email', 'iban', 'phone', 'ssn', 'ip', 'person', 'address'] }]\n"
MASK = re.compile(r"\[(?:card number|e-mail address|IBAN|phone number|SSN|IP address|person|address)\]")

# Presidio has no kind for a street address, and comes nearest with LOCATION.
PRESIDIO_KINDS = [*list(KINDS)[:-1], "LOCATION"]

# Gives the indexes of the characters of a text that are masked.
Masker = Callable[[str], set[int]]


def masked_places(text: str, masked: str) -> set[int]:
    """The indexes of the characters of `text` that a mask stands for."""
    match = re.fullmatch("(.+?)".join(map(re.escape, MASK.split(masked))), text, re.DOTALL)
    assert match, f"{text!r} became {masked!r}"
    return {at for group in range(1, len(match.groups()) + 1) for at in range(*match.span(group))}


def by_proxy(proxy: Proxy) -> Masker:
    return lambda text: masked_places(text, proxy.send({"text": text})[1])


def by_presidio(url: str) -> Masker:
    def mask(text: str) -> set[int]:
        body = json.dumps({"text": text, "language": "en", "entities": PRESIDIO_KINDS}).encode()
        with HTTP.open(Request(f"{url}/analyze", body, {"Content-Type": "application/json"})) as reply:
            return {at for found in json.load(reply) for at in range(found["start"], found["end"])}

    return mask


def measure(samples: list[dict[str, Any]], mask: Masker, lists_misses: bool) -> list[str]:
    """A column of the table."""
    found, total = Counter[str](), Counter[str]()
    mask("The first call loads the model.")
    started = time.perf_counter()
    for sample in samples:
        text = sample["full_text"]
        masked, symbols = mask(text), {at for at, it in enumerate(text) if it.isalnum()}
        others = set(symbols)
        for span in sample["spans"]:
            kind, places = span["entity_type"], symbols & set(range(span["start_position"], span["end_position"]))
            others -= places
            total[kind] += 1
            found[kind] += places <= masked
            if lists_misses and kind in KINDS and not places <= masked:
                print(
                    f"Missed {''.join(it if at not in masked else '#' for at, it in enumerate(text) if at in places)!r} of {span['entity_value']!r}"
                )
        total["other"] += len(others)
        found["other"] += len(others & masked)
        if lists_misses and others & masked:
            print(f"Also masked {''.join(text[at] for at in sorted(others & masked))!r} in {text[:150]!r}")
    milliseconds = (time.perf_counter() - started) / len(samples) * 1000
    cells = [f"{found[kind]} of {total[kind]} ({found[kind] / total[kind]:.0%})" for kind in KINDS]
    return [*cells, f"{found['other'] / total['other']:.2%}", f"{milliseconds:.0f} ms"]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("data", type=Path, help="synth_dataset_v2.json")
    parser.add_argument("--tuning", action="store_true", help="use the half that is for tuning, and list its misses")
    parser.add_argument("--presidio", metavar="URL", help="also measure this analyzer, alone and as the recognizer")
    options = parser.parse_args()
    samples = json.loads(options.data.read_bytes())[0 if options.tuning else 1 :: 2]
    recognizers = {"`redact`": ""}
    if options.presidio:
        recognizers["`redact` with Presidio"] = f"recognizer = {{ kind = 'presidio', url = '{options.presidio}' }}\n"
    columns = {}
    for name, recognizer in recognizers.items():
        with echo_agent() as agent, serve(options.binary, GUARD + recognizer + agent) as proxy:
            columns[name] = measure(samples, by_proxy(proxy), options.tuning)
    if options.presidio:
        columns["Presidio alone"] = measure(samples, by_presidio(options.presidio), False)
    heading(f"Wholly masked in {len(samples)} texts", *columns)
    for cells in zip([*KINDS.values(), "Other letters and digits", "Time for a text"], *columns.values(), strict=True):
        row(*cells)


if __name__ == "__main__":
    main()
