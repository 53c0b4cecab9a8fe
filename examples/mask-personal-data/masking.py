"""Finds card numbers and e-mail addresses as people type them and as transcripts spell them."""

import re

DIGIT_WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
DIGIT = rf"(?:\d|\b(?:oh|{'|'.join(DIGIT_WORDS)})\b)"
GAP = r"[\s,.\-\u2010-\u2015]{0,3}"

# No checksum is asked for: one misheard digit would fail it, and leave the other fifteen in view.
CARD = re.compile(rf"{DIGIT}(?:{GAP}{DIGIT}){{12,}}", re.IGNORECASE)

DOT = r"(?:\.|\s+dot\s+)"
EMAIL = re.compile(
    rf"(?<![\w+-])[\w+'-]{{1,64}}(?:{DOT}[\w+'-]{{1,64}}){{0,8}}(?:\s?@\s?|\s+at\s+)(?:[\w-]{{1,63}}{DOT}){{1,8}}[a-z]{{2,}}\b",
    re.IGNORECASE,
)

OPEN_END = re.compile(rf"(?:{DIGIT}{GAP}){{0,12}}[\w+'.@-]*\Z", re.IGNORECASE)
LONGEST_OPEN_END = 256


def mask(text: str) -> str:
    return CARD.sub("[card number]", EMAIL.sub("[e-mail address]", text))


def without_open_end(text: str) -> str:
    """Drops the last digits and the last word of a text that was cut off, since they may start a match."""
    return text[:-LONGEST_OPEN_END] + OPEN_END.sub("", text[-LONGEST_OPEN_END:])


def mask_json(value: object) -> object:
    match value:
        case dict():
            return {mask(key): mask_json(item) for key, item in value.items()}
        case list():
            return [mask_json(item) for item in value]
        case str() | int() if mask(str(value)) != str(value):
            return mask(str(value))
        # Clients that are built on protobuf write every number as a float.
        case float() if value.is_integer() and CARD.search(f"{value:.0f}"):
            return mask(f"{value:.0f}")
        case _:
            return value
