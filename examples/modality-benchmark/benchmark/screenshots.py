"""Draws a customer's words as a screenshot of a chat."""

import textwrap
from pathlib import Path
from random import Random

from PIL import Image, ImageFont
from PIL.ImageDraw import Draw

SIZE = 448

# The colours of the page, the bubble and the words.
THEMES = [("white", "#e5e5ea", "black"), ("#ece5dd", "#dcf8c6", "#111b21"), ("#f4f7fb", "#d6e6ff", "#10243e")]
TITLES = ["Help", "Support", "Assistant", "Messages"]


def draw(words: str, file: Path, random: Random) -> None:
    page, bubble, ink = random.choice(THEMES)
    image = Image.new("RGB", (SIZE, SIZE), page)
    canvas = Draw(image)
    small, large = ImageFont.load_default(20), ImageFont.load_default(random.randint(26, 32))
    canvas.text((20, 16), random.choice(TITLES), ink, small)
    canvas.text((SIZE - 20, 16), f"{random.randrange(24):02}:{random.randrange(60):02}", ink, small, anchor="ra")
    canvas.line((0, 54, SIZE, 54), bubble, 2)

    text = textwrap.fill(words, 23)
    corner = (random.randint(32, 48), random.randint(90, 140))
    left, top, right, bottom = canvas.textbbox(corner, text, large)
    canvas.rounded_rectangle((left - 16, top - 16, right + 16, bottom + 16), 16, bubble)
    canvas.text(corner, text, ink, large)
    image.save(file)
