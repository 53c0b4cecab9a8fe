"""Picks a group's member by asking the service `classifier` what the message is about.

It posts {"text": …, "labels": [the members on offer]} to `classify`, and expects {"label": …, "score": …}.
Below `min_score` (default 0.5), or when the service gives no answer, the first member on offer gets
the message. The agent is told the label in X-Topic. Parts are routed as capability-only routes them.
"""

import json

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import host
from wit_world.imports.types import (
    Action,
    Action_Native,
    Action_Transcode,
    Decision,
    Decision_Forward,
    Modality,
    Plan,
    Request,
)


class Router(exports.Router):
    def validate(self, settings: str) -> None:
        for key, value in json.loads(settings).items():
            if key != "min_score" or not isinstance(value, (int, float)):
                raise Err(f"min_score is the only setting, a number: see {key}")

    def route(self, request: Request, settings: str) -> Decision:
        names = [agent.name for agent in request.agents]
        texts = [host.text(index) or "" for index, part in enumerate(request.parts) if part.modality == Modality.TEXT]
        label, reason = classify("\n".join(texts), names, json.loads(settings).get("min_score", 0.5))
        agent = names.index(label) if label else 0
        actions: list[Action] = [
            Action_Native()
            if accepted or not part.transcodable or part.modality == Modality.DATA
            else Action_Transcode(None)
            for part, accepted in zip(request.parts, request.agents[agent].accepts, strict=True)
        ]
        options = json.dumps({"headers": {"X-Topic": label or "unknown"}})
        return Decision_Forward(Plan(agent=agent, actions=actions, reason=reason, options=options))


def classify(text: str, names: list[str], min_score: float) -> tuple[str | None, str]:
    """One of the names, or None; and why."""
    if len(names) == 1:
        return names[0], "there is no other member"
    try:
        reply = host.call_service("classifier", "classify", json.dumps({"text": text, "labels": names}))
    except Err as error:
        return None, str(error.value)
    try:
        answer = json.loads(reply.body)
        label, score = answer["label"], float(answer["score"])
    except (ValueError, KeyError, TypeError):
        return None, f"the classifier answered HTTP {reply.status}, with no label and score"
    if label not in names or score < min_score:
        return None, "the classifier is not sure"
    return label, f"{label}, with a score of {score:.2f}"
