"""The text agent. It reads the specialists' reports and the knowledge base, and names one action."""

import re
from collections.abc import Callable, Sequence

from a2a.types import Part

from .agent import Agent
from .knowledge import ACTIONS, PRECEDENTS, notes_on
from .models import Briefing, Thinker

Reasoner = Callable[[str], str]

# The first rule with a match decides.
RULES = {
    "escalate_to_specialist": r"safety|burn|scorch|smoke|spark|wiring|lawyer|legal|court",
    "deny_warranty": r"\bI dropped|\bfell\b|spill|expired",
    "initiate_replacement": r"arrived|out of the box|in transit",
    "initiate_return": r"\breturn|send it back|refund|I ordered",
    "order_part": r"missing|used up",
    "approve_warranty": r"still valid",
    "troubleshoot_step": r"cures|wobbl|stuck|loose",
    "provide_instructions": r"\bhow\b|\bwhich\b",
}

QUESTION = "What is the situation, and which action fits?"

# A small model chooses far better once it has put the situation into words.
BRIEFING = Briefing(
    "You work at a support desk. Choose the first action that fits each case.\n"
    + "\n".join(f"{action}: {when}" for action, when in ACTIONS.items()),
    tuple((f"{it['case']}\n{QUESTION}", f"{it['situation']}: {it['action']}") for it in PRECEDENTS),
)


def by_rules(case: str) -> str:
    matching = (action for action, words in RULES.items() if re.search(words, case, re.IGNORECASE))
    return next(matching, "escalate_to_specialist")


def by_model(model: Thinker) -> Reasoner:
    def reason(case: str) -> str:
        answer = model.think(BRIEFING, f"{case}\n{QUESTION}")
        named = re.search("|".join(ACTIONS), answer.lower().replace(" ", "_"))
        return named.group() if named else answer

    return reason


def lead(reason: Reasoner) -> Agent:
    def decide(parts: Sequence[Part]) -> str:
        case = "\n".join(part.text for part in parts)
        return reason("\n".join([case, *notes_on(case)]))

    return Agent("desk", "Decides what to do about a customer's case.", [], decide)
