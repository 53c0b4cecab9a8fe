"""Masks card numbers and e-mail addresses, typed or spoken. It has no settings. Run it as a guard.

Every file travels as its masked text, and one that cannot be read is refused. Any run of 13 or more
digits counts as a card number. A data part that is masked loses its own metadata. Other metadata and
file names are not examined, and a transcript that mishears "at" or a digit can let an address or a
number through, so treat this as one layer of protection.
"""

import json

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import host
from wit_world.imports.types import (
    Action,
    Action_Native,
    Action_Replace,
    Action_Rewrite,
    Decision,
    Decision_Forward,
    Decision_Reject,
    Modality,
    Part,
    Plan,
    Refusal,
    RefusalKind,
    Request,
)

from masking import mask, mask_json


class Router(exports.Router):
    def validate(self, settings: str) -> None:
        if json.loads(settings):
            raise Err("this policy has no settings")

    def route(self, request: Request, settings: str) -> Decision:
        try:
            actions = [act(index, part) for index, part in enumerate(request.parts)]
        except Err as error:
            return Decision_Reject(Refusal(RefusalKind.CONTENT, f"a file could not be checked: {error.value}"))
        return Decision_Forward(Plan(agent=0, actions=actions, reason="masked", options=None))


def act(index: int, part: Part) -> Action:
    text = host.text(index)
    if text is None:
        return Action_Replace(mask(host.transcript(index, None)))
    if part.modality == Modality.DATA:
        data = json.loads(text)
        masked_data = mask_json(data)
        return Action_Native() if masked_data == data else Action_Rewrite(json.dumps([{"data": masked_data}]))
    masked = mask(text)
    return Action_Native() if masked == text else Action_Replace(masked)
