"""Masks card numbers and e-mail addresses, typed or spoken. It has no settings. Run it as a guard.

It masks the parts, and the fields around them, such as metadata and file names. Every file travels as
its masked text, and one that cannot be read is refused. Any run of 13 or more digits counts as a card
number, even a time in milliseconds. A transcript that mishears "at" or a digit can let an address or a
number through, so treat this as one layer of protection.
"""

from modalgate import Action, Decision, HostError, Part, Request, forward, native, policy, reject, replace, rewrite

from masking import mask, mask_json, without_open_end


@policy
def route(request: Request) -> Decision:
    is_cut = request.stage() == "reply" and request.metadata("modalgate.unfinished") is True
    try:
        actions = [act(part, is_cut and part is request.parts[-1]) for part in request.parts]
    except HostError as error:
        return reject(f"a file could not be checked: {error}")
    fields = {index: masked for index, it in enumerate(request.fields()) if (masked := mask(it.value)) != it.value}
    return forward(actions, fields=fields, reason="masked")


def act(part: Part, is_cut: bool) -> Action:
    if part.is_file:
        return replace(mask(part.transcript()))
    if part.modality == "data":
        masked_data = mask_json(part.data)
        return native() if masked_data == part.data else rewrite([{"data": masked_data}])
    masked = without_open_end(mask(part.text)) if is_cut else mask(part.text)
    return native() if masked == part.text else replace(masked)
