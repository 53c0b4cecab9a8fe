"""Finds card numbers and e-mail addresses as people type them and as transcripts spell them."""

import re

DIGIT_WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
DIGIT = rf"(?:\d|\b(?:oh|{'|'.join(DIGIT_WORDS)})\b)"

# No checksum is asked for: one misheard digit would fail it, and leave the other fifteen in view.
CARD = re.compile(rf"{DIGIT}(?:[\s,.\-\u2010-\u2015]{{0,3}}{DIGIT}){{12,}}", re.IGNORECASE)

DOT = r"(?:\.|\s+dot\s+)"
EMAIL = re.compile(
    rf"(?<![\w+-])[\w+'-]{{1,64}}(?:{DOT}[\w+'-]{{1,64}}){{0,8}}(?:\s?@\s?|\s+at\s+)(?:[\w-]{{1,63}}{DOT}){{1,8}}[a-z]{{2,}}\b",
    re.IGNORECASE,
)


def mask(text: str) -> str:
    return CARD.sub("[card number]", EMAIL.sub("[e-mail address]", text))


def mask_json(value: object) -> object:
    match value:
        case dict():
            return {mask(key): mask_json(item) for key, item in value.items()}
        case list():
            return [mask_json(item) for item in value]
        case str() | int() if mask(str(value)) != str(value):
            return mask(str(value))
        case _:
            return value
