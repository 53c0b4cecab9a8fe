"""Masks card numbers and e-mail addresses, typed or spoken. It has no settings. Run it as a guard.

Every file travels as its masked text, and one that cannot be read is refused. Any run of 13 or more
digits counts as a card number. A data part that is masked loses its own metadata. Other metadata and
file names are not examined, and a transcript that mishears "at" or a digit can let an address or a
number through, so treat this as one layer of protection.
"""

from modalgate import Action, Decision, HostError, Part, Request, forward, native, policy, reject, replace, rewrite

from masking import mask, mask_json


@policy
def route(request: Request) -> Decision:
    try:
        return forward([act(part) for part in request.parts], reason="masked")
    except HostError as error:
        return reject(f"a file could not be checked: {error}")


def act(part: Part) -> Action:
    if part.is_file:
        return replace(mask(part.transcript()))
    if part.modality == "data":
        masked_data = mask_json(part.data)
        return native() if masked_data == part.data else rewrite([{"data": masked_data}])
    masked = mask(part.text)
    return native() if masked == part.text else replace(masked)
