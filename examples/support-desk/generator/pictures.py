"""Draws products, displays and receipts, and roughens them a little as a phone's camera would."""

import math
from collections.abc import Callable
from datetime import date
from random import Random

from PIL import Image, ImageFilter, ImageFont
from PIL.ImageDraw import Draw, ImageDraw

SIZE = 512
BODY = (126, 170, 386, 400)
KNOB = (316, 330, 366, 380)


def _kettle(draw: ImageDraw, colour: str) -> None:
    draw.arc((320, 190, 460, 350), 270, 90, "black", 18)
    draw.polygon([(70, 180), (150, 230), (140, 300)], colour)
    draw.rounded_rectangle(BODY, 60, colour)
    draw.ellipse((200, 150, 312, 185), "black")
    draw.rounded_rectangle((116, 395, 396, 418), 8, "black")


def _toaster(draw: ImageDraw, colour: str) -> None:
    for left in (160, 266):
        draw.rounded_rectangle((left, 110, left + 86, 200), 26, "burlywood", "saddlebrown", 6)
    draw.rounded_rectangle(BODY, 36, colour)
    draw.rectangle((384, 230, 420, 248), "black")


def _tablet(draw: ImageDraw, colour: str) -> None:
    draw.rounded_rectangle((126, 70, 386, 400), 22, colour)
    draw.rectangle((144, 90, 368, 322), "lightsteelblue")


def _radio(draw: ImageDraw, colour: str) -> None:
    draw.line((350, 170, 430, 50), "gray", 6)
    draw.rounded_rectangle(BODY, 16, colour)
    draw.ellipse((146, 240, 286, 380), "dimgray", "black", 5)
    draw.rectangle((146, 188, 366, 222), "ivory", "black", 3)


SHAPES: dict[str, Callable[[ImageDraw, str], None]] = {
    "Brook kettle": _kettle,
    "Ember toaster": _toaster,
    "Slate tablet": _tablet,
    "Lark radio": _radio,
}


def appliance(product: str, damage: str | None, random: Random) -> Image.Image:
    image, draw = _table()
    if damage == "puddle":
        draw.ellipse((50, 385, 470, 470), "skyblue", "steelblue", 3)
    SHAPES[product](draw, random.choice(["firebrick", "seagreen", "steelblue", "goldenrod"]))
    draw.ellipse(KNOB, "black" if damage == "no knob" else "silver", "black", 3)
    x, y = random.randint(210, 290), random.randint(230, 290)
    if damage == "crack":
        for ray in range(7):
            angles = [ray * math.tau / 7 + random.uniform(-0.3, 0.3) for _ in range(5)]
            points = [(x + 20 * step * math.cos(at), y + 20 * step * math.sin(at)) for step, at in enumerate(angles)]
            draw.line(points, "black", 4)
    if damage == "burn":
        soot = Image.new("L", image.size)
        Draw(soot).ellipse((x - 60, y - 60, x + 60, y + 60), 255)
        for puff in range(5):
            left, top = x + random.randint(-50, 10), y - 90 - 38 * puff
            Draw(soot).ellipse((left, top, left + 60, top + 60), 150 - 22 * puff)
        image.paste("#140c06", mask=soot.filter(ImageFilter.GaussianBlur(12)))
    return _photographed(image, random)


def router(light: str, random: Random) -> Image.Image:
    image, draw = _table()
    for x in (140, 372):
        draw.line((x, 300, x, 130), "black", 12)
    draw.rounded_rectangle((86, 290, 426, 400), 20, "#222")
    draw.ellipse((226, 315, 286, 375), light, "white", 2)
    return _photographed(image, random)


def display(product: str, code: str, random: Random) -> Image.Image:
    paper, ink = random.choice([("white", "black"), ("navy", "white"), ("darkseagreen", "black")])
    image = Image.new("RGB", (SIZE, SIZE), "#333")
    draw = Draw(image)
    draw.rounded_rectangle((36, 110, 476, 402), 14, paper)
    for y, text, size in [(160, product, 28), (250, f"Code {code}", 56), (345, "See the manual", 26)]:
        draw.text((256, y), text, ink, ImageFont.load_default(size), "mm")
    return _photographed(image, random)


def receipt(product: str, bought: date, random: Random) -> Image.Image:
    image = Image.new("RGB", (SIZE, SIZE), "tan")
    draw = Draw(image)
    draw.rectangle((86, 30, 426, 482), "white")
    price = f"{random.randint(25, 180)}.99"
    lines = ["RECEIPT", "Corner Home Store", f"Date: {bought}", f"1 x {product}", f"Total: {price}", "Thank you"]
    for row, line in enumerate(lines):
        draw.text((112, 70 + 64 * row), line, "black", ImageFont.load_default(30))
    return _photographed(image, random)


def _table() -> tuple[Image.Image, ImageDraw]:
    image = Image.new("RGB", (SIZE, SIZE), "whitesmoke")
    draw = Draw(image)
    draw.rectangle((0, 380, SIZE, SIZE), "tan")
    return image, draw


def _photographed(image: Image.Image, random: Random) -> Image.Image:
    turned = image.rotate(random.uniform(-3, 3), Image.Resampling.BICUBIC, fillcolor=image.getpixel((0, 0)))
    return turned.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 1.0)))
