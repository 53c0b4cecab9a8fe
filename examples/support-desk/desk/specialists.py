"""The voice and vision agents. Each reports on one part: the media itself, or the text that it was turned into."""

import io
from collections.abc import Callable, Sequence

import soundfile
from a2a.types import Part

from .agent import Agent
from .models import Listener, Media, Viewer

INSPECT = "Give a very short caption, with any damage, colours and text."

# The root mean square, as a share of full scale, from which a voice counts as raised.
RAISED = 0.2


def voice(model: Listener) -> Agent:
    def hear(clip: Media) -> str:
        samples, _ = soundfile.read(io.BytesIO(clip.content))
        is_raised = (samples**2).mean() ** 0.5 > RAISED
        return model.listen(clip) + (" (The voice is raised.)" if is_raised else "")

    return Agent(
        "voice",
        "Reports what a customer says, and how.",
        ["audio/wav", "audio/mpeg"],
        lambda parts: _report("The customer says", parts, hear),
    )


def vision(model: Viewer) -> Agent:
    return Agent(
        "vision",
        "Reports what a customer's picture shows.",
        ["image/png", "image/jpeg"],
        lambda parts: _report("The picture shows", parts, lambda picture: model.look(picture, INSPECT)),
    )


def _report(opening: str, parts: Sequence[Part], perceive: Callable[[Media], str]) -> str:
    """A transcript or a caption is passed on whole: rewording it could only handicap the text pipeline."""
    findings = [perceive(Media(part.raw, part.media_type)) for part in parts if part.raw]
    findings += [part.text for part in parts if "modalgate" in part.metadata]
    if not findings:
        raise ValueError("the message has no inline file, and no text that was made from one")
    return f"{opening}: {' '.join(findings)}"
