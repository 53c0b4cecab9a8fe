"""Picks a group's member by asking the service `classifier` what the message is about.

It posts {"text": …, "labels": [the members on offer]} to `classify`, and expects {"label": …, "score": …}.
Below `min_score` (default 0.5), or when the service gives no answer, the first member on offer gets
the message. The agent is told the label in X-Topic. Parts are routed as capability-only routes them.
"""

import json
from dataclasses import dataclass

from modalgate import Agent, Decision, HostError, Request, as_text, call_service, forward, native, policy


@dataclass
class Settings:
    min_score: float = 0.5


@policy
def route(request: Request, settings: Settings) -> Decision:
    chosen, reason = classify(request, settings.min_score)
    agent = chosen or request.agents[0]
    actions = [native() if agent.accepts(part) else as_text(part) for part in request.parts]
    return forward(actions, agent=agent, reason=reason, headers={"X-Topic": chosen.name if chosen else "unknown"})


def classify(request: Request, min_score: float) -> tuple[Agent | None, str]:
    """One of the members, or None; and why."""
    names = [agent.name for agent in request.agents]
    if len(names) == 1:
        return request.agents[0], "there is no other member"
    try:
        reply = call_service("classifier", "classify", {"text": request.text, "labels": names})
    except HostError as error:
        return None, str(error)
    try:
        answer = json.loads(reply.body)
        label, score = answer["label"], float(answer["score"])
    except (ValueError, KeyError, TypeError):
        return None, f"the classifier answered HTTP {reply.status}, with no label and score"
    if label not in names or score < min_score:
        return None, "the classifier is not sure"
    return request.agents[names.index(label)], f"{label}, with a score of {score:.2f}"
