"""Spends native routing on messages whose priority reaches a threshold, and sends the rest as text."""

from dataclasses import dataclass

from modalgate import Decision, Request, as_text, forward, native, policy


@dataclass
class Settings:
    threshold: float = 0.5
    default_priority: float = 0.5


@policy
def route(request: Request, settings: Settings) -> Decision:
    priority = settings.default_priority if request.priority is None else request.priority
    important = priority >= settings.threshold
    agent = request.best_agent()
    actions = [native() if important and agent.accepts(part) else as_text(part) for part in request.parts]
    relation = "reaches" if important else "is below"
    reason = f"priority {priority:g} {relation} the threshold {settings.threshold:g}"
    return forward(actions, agent=agent, reason=reason)
