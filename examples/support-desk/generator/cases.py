"""The situations that tasks are made from. Each one's action follows from the knowledge base's rules."""

from dataclasses import dataclass
from datetime import date, timedelta
from random import Random

from PIL.Image import Image

from desk.knowledge import PRODUCTS, RETURN_DAYS

from . import pictures

TODAY = date(2026, 6, 15)
APPLIANCES = list(pictures.SHAPES)
FURNITURE = [name for name, product in PRODUCTS.items() if product.manual]


@dataclass(frozen=True)
class Case:
    action: str
    written: str
    spoken: str | None = None
    picture: Image | None = None
    is_angry: bool = False


# The action, what the picture shows, and two ways of saying it.
DEFECTS = [
    ("deny_warranty", "crack", "I dropped it on the kitchen floor.", "It fell off the table while I was cleaning."),
    ("initiate_replacement", "crack", "It arrived like this today.", "This is how it came out of the box."),
    ("escalate_to_specialist", "burn", "This appeared while it was on.", "Have a look at what happened overnight."),
    ("order_part", "no knob", "The knob is missing from the front.", "I cannot find the dial anywhere."),
    ("initiate_return", None, "I ordered a white one, and got this.", "This is not the colour I asked for."),
    ("approve_warranty", None, "It stopped working for no reason.", "One morning it just would not switch on."),
    ("deny_warranty", "puddle", "I spilled a glass of water over it.", "My son knocked his drink into it."),
]

# The action, and two ways of saying it.
ASSEMBLY = [
    ("provide_instructions", "How do I do the next step?", "I do not understand the drawing for this step."),
    ("order_part", "Two of the screws are missing from the bag.", "The list says eight bolts, but I only got six."),
    (
        "troubleshoot_step",
        "I have finished, but it wobbles a little.",
        "One piece is stuck half way and will not go in.",
    ),
    (
        "initiate_replacement",
        "The main piece was split when it arrived.",
        "I opened the carton and it was all smashed.",
    ),
    ("initiate_return", "It is too big for my room, so I want a refund.", "I have changed my mind and do not want it."),
    ("escalate_to_specialist", "I drilled into the wall and saw sparks.", "The wall fixing has cut a power cable."),
]

# The action, the product, and its signal.
SIGNALS = [
    ("troubleshoot_step", "Relay router", "E41"),
    ("troubleshoot_step", "Quill printer", "E52"),
    ("order_part", "Quill printer", "E63"),
    ("escalate_to_specialist", "Slate tablet", "E74"),
    ("initiate_replacement", "Slate tablet", "E85"),
    ("provide_instructions", "Relay router", "E96"),
    ("escalate_to_specialist", "Relay router", "red light"),
    ("troubleshoot_step", "Relay router", "yellow light"),
    ("provide_instructions", "Relay router", "blue light"),
]

FAILED = ("It has stopped working, and I would like it repaired.", "It no longer switches on. Am I covered?")

# The action, how old the receipt is, and two ways of saying it.
CLAIMS = [
    ("approve_warranty", "covered", *FAILED),
    ("deny_warranty", "expired", *FAILED),
    ("approve_warranty", "covered", "It cuts out after a minute of normal use.", "The buttons gave up by themselves."),
    ("deny_warranty", "covered", "I dropped it down the stairs.", "It slipped out of my hand and broke."),
    ("escalate_to_specialist", "covered", "Fix this now, or I will call my lawyer!", "I will take you to court!"),
    ("initiate_return", "new", "I do not need it after all, and want to return it.", "Can I have my money back?"),
    ("deny_warranty", "expired", "It cuts out after a minute of normal use.", "The buttons gave up by themselves."),
]


def defect(number: int, random: Random) -> Case:
    lap, row = divmod(number, len(DEFECTS))
    action, damage, *words = DEFECTS[row]
    product = random.choice(APPLIANCES)
    written = f"About my {product}, bought on {_bought(product, 'new', random)}. Today is {TODAY}."
    return Case(action, written, words[lap % 2], pictures.appliance(product, damage, random))


def assembly(number: int, random: Random) -> Case:
    lap, row = divmod(number, len(ASSEMBLY))
    action, *words = ASSEMBLY[row]
    return Case(action, f"I am putting together the {random.choice(FURNITURE)}.", words[lap % 2])


def troubleshooting(number: int, random: Random) -> Case:
    action, product, signal = SIGNALS[number % len(SIGNALS)]
    colour, _, light = signal.partition(" ")
    picture = pictures.router(colour, random) if light else pictures.display(product, signal, random)
    return Case(action, f"My {product} is showing this. What now?", picture=picture)


def claim(number: int, random: Random) -> Case:
    lap, row = divmod(number, len(CLAIMS))
    action, age, *words = CLAIMS[row]
    product = random.choice(APPLIANCES)
    receipt = pictures.receipt(product, _bought(product, age, random), random)
    written = f"Here is the receipt for my {product}. Today is {TODAY}."
    return Case(action, written, words[lap % 2], receipt, is_angry=action == "escalate_to_specialist")


def _bought(product: str, age: str, random: Random) -> date:
    covered = PRODUCTS[product].warranty_months * 30
    days = {"new": (2, RETURN_DAYS - 2), "covered": (60, covered - 30), "expired": (covered + 60, covered + 400)}
    return TODAY - timedelta(random.randint(*days[age]))


# Each category's size is the paper's.
CATEGORIES = {
    "product_defect_report": (defect, 13),
    "assembly_guidance": (assembly, 12),
    "visual_troubleshooting": (troubleshooting, 12),
    "warranty_claim": (claim, 13),
}
