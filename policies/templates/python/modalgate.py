"""The policy interface of wit/policy.wit in plain Python. `modalgate policy new` wrote this file."""

import bisect
import dataclasses
import itertools
import json
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar

from componentize_py_types import Err
from wit_world.imports import host, types

Modality = Literal["text", "data", "audio", "image", "video", "file"]
Stage = Literal["request", "route", "forward", "reply"]
RefusalKind = Literal["content", "forbidden", "overloaded"]
Level = Literal["debug", "info", "warn", "error"]
Quota = bool | Literal["cost"]

Attempt = host.Attempt
Entity = host.Entity
Field = host.Field
Health = host.Health
Load = host.Load
Prices = host.Prices
Response = host.Response
Tally = host.Tally
Decision = types.Decision

_MODALITIES: tuple[Modality, ...] = typing.get_args(Modality)
_STAGES: tuple[Stage, ...] = typing.get_args(Stage)

_T = TypeVar("_T")
_Route = TypeVar("_Route", bound=Callable[..., Decision])


class HostError(Exception):
    """The host could not do what was asked, and the message says why."""


# What a policy is told


class Part:
    """One part of the message. Its content is fetched from the host when it is asked for."""

    __slots__ = ("filename", "index", "media_type", "modality", "size", "transcodable", "url")

    def __init__(self, index: int, part: types.Part) -> None:
        self.index = index
        self.modality = _MODALITIES[part.modality._value_]
        self.media_type = part.media_type
        self.filename = part.filename
        self.size = part.size
        self.url = part.url
        self.transcodable = part.transcodable

    @property
    def is_file(self) -> bool:
        return self.modality not in ("text", "data")

    @property
    def text(self) -> str:
        """A text part's text, or a data part's JSON. It is empty for a file."""
        return host.text(self.index) or ""

    @property
    def data(self) -> Any:
        """A data part's value, and None for any other part."""
        return _decode(host.text(self.index)) if self.modality == "data" else None

    def read(self, offset: int = 0, length: int = 2**32 - 1) -> bytes:
        """The bytes of an inline file. A file that is given by URL has none."""
        return host.bytes(self.index, offset, length)

    def metadata(self, key: str) -> Any:
        return _decode(host.part_metadata(self.index, key))

    def transcript(self, transcoder: str | None = None) -> str:
        """The file's text, from the named transcoder or else the usual one. Raises HostError."""
        return _ask(host.transcript, self.index, transcoder)

    def file_text(self) -> str:
        """The words in the file, as the text that `mask` takes. Raises HostError."""
        return _ask(host.file_text, self.index)

    def transcoder_load(self, transcoder: str | None = None) -> Load | None:
        return host.transcoder_load(self.index, transcoder)

    def conversions(self) -> list[str]:
        """The media types that `convert` can turn this part into."""
        return host.conversions(self.index)


class Agent:
    """An agent that the message may go to."""

    __slots__ = ("_accepts", "index", "input_modes", "name", "output_modes")

    def __init__(self, index: int, agent: types.Agent) -> None:
        self.index = index
        self.name = agent.name
        self.input_modes = agent.input_modes
        self.output_modes = agent.output_modes
        self._accepts = agent.accepts

    def accepts(self, part: Part) -> bool:
        """Whether the agent's card declares the part's media type. It is always true for text."""
        return self._accepts[part.index]

    def card(self) -> Any:
        return _decode(host.card(self.index))

    def health(self) -> Health:
        return typing.cast(Health, host.agent_health(self.index))

    def price(self, part: Part) -> Prices:
        """What the part would cost at this agent. `as_text` is None if it cannot be transcoded."""
        return host.price(part.index, self.index)


class Request:
    __slots__ = ("accepted_output_modes", "agents", "caller", "context_id", "parts", "priority")

    def __init__(self, request: types.Request) -> None:
        self.parts = [Part(index, part) for index, part in enumerate(request.parts)]
        self.agents = [Agent(index, agent) for index, agent in enumerate(request.agents)]
        self.priority = request.priority
        self.caller = request.caller
        self.context_id = request.context_id
        self.accepted_output_modes = request.accepted_output_modes

    @property
    def text(self) -> str:
        """The text parts, joined by line breaks."""
        return "\n".join([part.text for part in self.parts if part.modality == "text"])

    def best_agent(self) -> Agent:
        """The first of the agents that accept the most parts."""
        best = self.agents[0]
        for agent in self.agents[1:]:
            if sum(agent._accepts) > sum(best._accepts):
                best = agent
        return best

    def unchanged(self) -> list["Action"]:
        """The actions that forward every part as it came."""
        return [_NATIVE] * len(self.parts)

    def metadata(self, key: str) -> Any:
        """A value of the message's metadata, or else of the request's."""
        return _decode(host.metadata(key))

    def header(self, name: str) -> str | None:
        return host.header(name)

    def claim(self, name: str) -> Any:
        """A claim of the caller's verified JWT."""
        return _decode(host.claim(name))

    def stage(self) -> Stage:
        return _STAGES[host.current_stage()._value_]

    def continues_task(self) -> bool:
        return host.continues_task()

    def attempts(self) -> list[Attempt]:
        """The earlier attempts, when the message is being decided again."""
        return host.attempts()

    def fields(self) -> list[Field]:
        """All that the sender wrote outside the parts' content, such as metadata and file names."""
        return host.fields()

    def task_id(self) -> str | None:
        """The task that the message or the reply belongs to, once it has one."""
        return host.task_id()

    def from_agent(self) -> bool:
        """Whether the parts are the agent's, and not the caller's or their echo in a history."""
        return host.from_agent()

    def is_unfinished(self) -> bool:
        """Whether more of this text will follow. The `release` option says how much of it may go on."""
        return host.is_unfinished()


# What becomes of each part


@dataclasses.dataclass
class _Conversion:
    media_type: str
    max_side: int | None


@dataclasses.dataclass
class _Mask:
    ranges: list[tuple[int, int]]


Action = types.Action | _Conversion | _Mask

_NATIVE = types.Action_Native()


def native() -> Action:
    """Forwards the part as it came."""
    return _NATIVE


def transcode(transcoder: str | None = None) -> Action:
    """Forwards the part as text. The plan fails if the transcoder does not take the part."""
    return types.Action_Transcode(transcoder)


def as_text(part: Part) -> Action:
    """Transcodes a file that has a transcoder, and forwards any other part as it came."""
    return transcode() if part.transcodable and part.is_file else _NATIVE


def replace(text: str) -> Action:
    """Forwards this text in the part's place."""
    return types.Action_Replace(text)


def rewrite(parts: Sequence[Mapping[str, object]]) -> Action:
    """Forwards these A2A 1.0 parts, such as `{"data": {...}}`, in the part's place."""
    return types.Action_Rewrite(json.dumps(parts))


def omit() -> Action:
    return types.Action_Omit()


def convert(media_type: str, max_side: int | None = None) -> Action:
    """Forwards the file in another format. `max_side` scales a picture down, in pixels."""
    return _Conversion(media_type, max_side)


def mask(text: str = "", ranges: Iterable[tuple[int, int]] = ()) -> Action:
    """Forwards the file without its hidden data, and without the words at these indexes into its `file_text`."""
    offsets = _offsets(text)
    return _Mask([(offsets[start], offsets[end]) for start, end in ranges])


def _offsets(text: str) -> Sequence[int]:
    """For each index into the text, the offset in UTF-8, by which the host counts."""
    return range(len(text) + 1) if text.isascii() else [0, *itertools.accumulate(len(it.encode()) for it in text)]


# What becomes of the message


def forward(
    actions: Iterable[Action],
    *,
    agent: Agent | None = None,
    reason: str = "",
    headers: Mapping[str, str] | None = None,
    label: str | None = None,
    retry: bool = False,
    fields: Mapping[int, str] | None = None,
    quota: Quota = False,
    release: int | None = None,
    probability: float | None = None,
) -> Decision:
    """Sends the message to `agent`, or else to the first on offer, with one action for each part.

    `fields` has new texts by index in `request.fields()`. With it, even empty, a data part that is
    rewritten as one data part keeps its metadata. `quota` marks this decision's counts as a quota:
    a message counts once, and not at all if a policy refuses it before it reaches an agent.
    With "cost", they are a guess of the message's cost, which replaces them once it is known.
    `release` is how many bytes of unfinished text, in UTF-8, go on now. Without it, none do.
    `probability` is the chance, above 0 and at most 1, with which the policy chose this plan.
    """
    plain: list[types.Action] = []
    options: dict[str, Any] = {}
    for action in actions:
        if isinstance(action, _Conversion):
            options.setdefault("convert", {})[len(plain)] = {"mediaType": action.media_type, "maxSide": action.max_side}
            action = _NATIVE
        elif isinstance(action, _Mask):
            options.setdefault("mask", {})[len(plain)] = action.ranges
            action = _NATIVE
        plain.append(action)
    if headers:
        options["headers"] = dict(headers)
    if label is not None:
        options["label"] = label
    if retry:
        options["retry"] = True
    if fields is not None:
        options["fields"] = dict(fields)
    if quota:
        options["quota"] = quota
    if release is not None:
        options["release"] = release
    if probability is not None:
        options["probability"] = probability
    encoded = json.dumps(options) if options else None
    return types.Decision_Forward(types.Plan(agent.index if agent else 0, plain, reason, encoded))


def answer(
    reply: str | Sequence[Mapping[str, object]],
    *,
    reason: str = "",
    label: str | None = None,
    quota: Quota = False,
    probability: float | None = None,
) -> Decision:
    """Replies with this text, or these A2A 1.0 parts, and asks no agent."""
    parts = [{"text": reply}] if isinstance(reply, str) else reply
    options = {"answer": parts, "label": label, "quota": quota, "probability": probability}
    return types.Decision_Forward(types.Plan(0, [], reason, json.dumps(options)))


def reject(message: str, kind: RefusalKind = "content") -> Decision:
    """Refuses the message. The caller sees `message`."""
    return types.Decision_Reject(types.Refusal(types.RefusalKind[kind.upper()], message))


# What a policy may ask of the host

set_reply_header = host.set_reply_header
state_get = host.state_get
outcomes = host.outcomes
record_metric = host.record_metric


def log(level: Level, message: str) -> None:
    host.log(host.Level[level.upper()], message)


def state_set(key: str, value: str | None, seconds: int) -> None:
    """Keeps a value for that long, or forgets the key. Raises HostError past a limit."""
    _ask(host.state_set, key, value, _duration(seconds))


def state_set_secret(key: str, value: str, seconds: int) -> None:
    """The same for a value that is encrypted in the store, and that the admin API never shows."""
    _ask(host.state_set_secret, key, value, _duration(seconds))


def count(key: str, amount: float, seconds: int) -> float:
    """Adds to the key's total in the present window of `seconds`, and gives the total. Raises HostError."""
    return _ask(host.count, key, amount, _duration(seconds))


def call_service(service: str, path: str, body: object = None) -> Response:
    """Posts `body` as JSON, or makes a GET without one. Raises HostError if there is no reply."""
    return _ask(host.call_service, service, path, None if body is None else json.dumps(body))


def similarity(text: str, candidates: Iterable[str]) -> list[float]:
    """How close in meaning each candidate is to the text, from -1 to 1. Raises HostError."""
    return _ask(host.similarity, text, list(candidates))


def embed(text: str) -> list[float]:
    """The text's vector, of length 1. Raises HostError."""
    return _ask(host.embed, text)


def entities(text: str) -> list[Entity]:
    """The names in the text, with `start` and `end` as indexes into it. Raises HostError."""
    found, index = _ask(host.entities, text), _offsets(text)
    return [
        Entity(it.kind, bisect.bisect_left(index, it.start), bisect.bisect_left(index, it.end), it.score)
        for it in found
    ]


def _duration(seconds: int) -> int:
    """The interface takes 32 bits, and a number that did not fit would become a shorter time."""
    if not 0 <= seconds < 2**32:
        raise HostError(f"{seconds} seconds is not from 0 to {2**32 - 1}")
    return seconds


def _ask(function: Callable[..., _T], *arguments: object) -> _T:
    try:
        return function(*arguments)
    except Err as error:
        raise HostError(error.value) from None


def _decode(text: str | None) -> Any:
    return None if text is None else json.loads(text)


# Exporting the policy


def policy(route: _Route) -> _Route:
    """Makes `route(request)` or `route(request, settings)`, in app.py, the component's policy.

    The annotation of `settings` is a dataclass. The operator's settings are refused if they have
    another key or type than its fields, or if its `__post_init__` raises ValueError.
    """
    parameters = route.__code__.co_varnames[1 : route.__code__.co_argcount]
    hints = typing.get_type_hints(route)
    if parameters and not dataclasses.is_dataclass(hints.get(parameters[0])):
        raise TypeError(f"annotate the parameter `{parameters[0]}` of {route.__name__} with a dataclass")
    read = _reader(hints[parameters[0]] if parameters else _NoSettings)

    class Router:
        def validate(self, settings: str) -> None:
            try:
                read(json.loads(settings), "")
            except ValueError as error:
                raise Err(str(error)) from None

        def route(self, request: types.Request, settings: str) -> Decision:
            if not parameters:
                return route(Request(request))
            return route(Request(request), read({} if settings == "{}" else json.loads(settings), ""))

    # componentize-py looks for this name in app.py.
    route.__globals__["Router"] = Router
    return route


@dataclasses.dataclass
class _NoSettings:
    pass


# Checks a JSON value, whose path in the settings is given for messages, and gives it its declared type.
_Reader = Callable[[Any, str], Any]

_KINDS: dict[object, tuple[str, tuple[type, ...]]] = {
    bool: ("true or false", (bool,)),
    int: ("a whole number", (int,)),
    float: ("a number", (int, float)),
    str: ("a string", (str,)),
    list: ("a list", (list,)),
    dict: ("a table", (dict,)),
}


def _reader(hint: Any) -> _Reader:
    """Annotations are examined here, while the component is built, so that no message pays for it."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint in (Any, object):
        return lambda value, _: value
    if dataclasses.is_dataclass(hint):
        return _dataclass_reader(hint)
    if hint in _KINDS:
        return lambda value, path: _expect(hint, value, path)
    if origin is Literal:
        return lambda value, path: value if value in arguments else _refuse(path, " or ".join(map(repr, arguments)))
    if origin is list:
        item = _reader(arguments[0])
        return lambda value, path: [item(it, f"{path}[{at}]") for at, it in enumerate(_expect(list, value, path))]
    if origin is dict:
        item = _reader(arguments[1])
        return lambda value, path: {key: item(it, f"{path}.{key}") for key, it in _expect(dict, value, path).items()}
    if origin in (typing.Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        item = _reader(arguments[arguments[0] is NoneType])
        return lambda value, path: None if value is None else item(value, path)
    raise TypeError(f"a setting cannot have the type {hint}; declare it as Any, and check it in __post_init__")


def _dataclass_reader(cls: Any) -> _Reader:
    hints, fields = typing.get_type_hints(cls), [field for field in dataclasses.fields(cls) if field.init]
    readers = {field.name: _reader(hints[field.name]) for field in fields}
    required = [it.name for it in fields if it.default is it.default_factory is dataclasses.MISSING]

    def read(value: Any, path: str) -> Any:
        prefix, values = path and f"{path}.", {}
        for key, item in _expect(dict, value, path).items():
            if key not in readers:
                raise ValueError(f"`{prefix}{key}` is not a setting; there are: {', '.join(readers) or 'none'}")
            values[key] = readers[key](item, prefix + key)
        for key in required:
            if key not in values:
                raise ValueError(f"`{prefix}{key}` is missing")
        return cls(**values)

    return read


def _expect(kind: object, value: Any, path: str) -> Any:
    words, accepted = _KINDS[kind]
    return value if type(value) in accepted else _refuse(path, words)


def _refuse(path: str, expected: str) -> typing.NoReturn:
    raise ValueError(f"`{path}` must be {expected}")
