"""Spends native routing on messages whose priority reaches a threshold, and sends the rest as text."""

import json
from dataclasses import dataclass

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports.types import (
    Action,
    Action_Native,
    Action_Transcode,
    Decision,
    Decision_Forward,
    Modality,
    Part,
    Plan,
    Request,
)


@dataclass
class Settings:
    threshold: float = 0.5
    default_priority: float = 0.5


class Router(exports.Router):
    def validate(self, settings: str) -> None:
        for key, value in json.loads(settings).items():
            if key not in vars(Settings()) or type(value) not in (int, float):
                raise Err(f"`threshold` and `default_priority` are the settings, both numbers: see `{key}`")

    def route(self, request: Request, settings: str) -> Decision:
        config = Settings(**json.loads(settings))
        priority = config.default_priority if request.priority is None else request.priority
        important = priority >= config.threshold

        index, agent = max(enumerate(request.agents), key=lambda it: sum(it[1].accepts))
        actions = [
            act(part, important and accepted) for part, accepted in zip(request.parts, agent.accepts, strict=True)
        ]
        relation = "reaches" if important else "is below"
        reason = f"priority {priority:g} {relation} the threshold {config.threshold:g}"
        return Decision_Forward(Plan(agent=index, actions=actions, reason=reason, options=None))


def act(part: Part, keep: bool) -> Action:
    transcodable_file = part.transcodable and part.modality != Modality.DATA
    return Action_Transcode(None) if transcodable_file and not keep else Action_Native()
