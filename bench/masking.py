"""Measures how much of the labelled personal data in Presidio's synthetic texts `redact` masks, and what else it masks.

The data is data/synth_dataset_v2.json in https://github.com/microsoft/presidio-research.
"""

import json
import re
from collections import Counter
from pathlib import Path

from harness import arguments, heading, row, serve, text_only_agent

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
GUARD = "guards = [{ policy = 'redact', settings.kinds = ['card', 'email', 'iban', 'phone', 'ssn', 'ip'] }]\n"
MASK = re.compile(r"\[(?:card number|e-mail address|IBAN|phone number|SSN|IP address)\]")


def masked_places(text: str, masked: str) -> set[int]:
    """The indexes of the characters of `text` that a mask stands for."""
    match = re.fullmatch("(.+?)".join(map(re.escape, MASK.split(masked))), text, re.DOTALL)
    assert match, f"{text!r} became {masked!r}"
    return {at for group in range(1, len(match.groups()) + 1) for at in range(*match.span(group))}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("data", type=Path, help="synth_dataset_v2.json")
    parser.add_argument("--tuning", action="store_true", help="use the half that is for tuning, and list its misses")
    options = parser.parse_args()
    samples = json.loads(options.data.read_bytes())[0 if options.tuning else 1 :: 2]
    found, total = Counter[str](), Counter[str]()
    with text_only_agent() as agent, serve(options.binary, GUARD + agent) as proxy:
        for sample in samples:
            text = sample["full_text"]
            masked = masked_places(text, proxy.send({"text": text})[1])
            symbols = {at for at, it in enumerate(text) if it.isalnum()}
            others = set(symbols)
            for span in sample["spans"]:
                kind, places = span["entity_type"], symbols & set(range(span["start_position"], span["end_position"]))
                others -= places
                total[kind] += 1
                found[kind] += places <= masked
                if options.tuning and kind in list(KINDS)[:6] and not places <= masked:
                    print(f"Missed {span['entity_value']!r} in {text!r}")
            total["other"] += len(others)
            found["other"] += len(others & masked)
    heading(f"In {len(samples)} texts", "Labelled", "Wholly masked")
    for kind, name in KINDS.items():
        row(name, total[kind], f"{found[kind]} ({found[kind] / total[kind]:.0%})")
    print(f"\nOf the {total['other']:,} letters and digits with no label, {found['other']} were masked.")


if __name__ == "__main__":
    main()
