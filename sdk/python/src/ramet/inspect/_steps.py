"""How an eval's log holds commits."""

from dataclasses import dataclass
from itertools import pairwise

from inspect_ai.event import InfoEvent, SpanBeginEvent, ToolEvent
from inspect_ai.log import EvalSample, transcript
from pydantic import JsonValue

_SOURCE = "ramet"
_KEYS = ("commit", "branch", "action", "detail")
# A log moves text of more characters than this to its attachments.
_MAX_INLINE = 100


@dataclass(frozen=True)
class Step:
    """One thing that a sample did to its machine."""

    commit: str
    """The commit that holds the machine after the step."""
    branch: str
    action: str
    """start, exec, write_file or read_file."""
    detail: str
    """The start of the command or the path."""
    tool_call: str | None
    """The id of the model's call that the step was part of, if any."""


def record(commit: str, branch: str, action: str, detail: str) -> None:
    """Writes a step to the transcript of the current sample, where `steps` finds it."""
    data: dict[str, JsonValue] = {"commit": commit, "branch": branch, "action": action, "detail": detail[:_MAX_INLINE]}
    transcript().info(data, source=_SOURCE)


def steps(sample: EvalSample) -> list[Step]:
    """Lists the steps of a sample from an eval's log, in the order in which they ended."""
    parents = {event.id: event.parent_id for event in sample.events if isinstance(event, SpanBeginEvent)}
    # A call's event does not name the call's span, but follows its beginning.
    calls = {
        begin.id: call.id
        for begin, call in pairwise(event for event in sample.events if isinstance(event, SpanBeginEvent | ToolEvent))
        if isinstance(begin, SpanBeginEvent) and begin.type == "tool" and isinstance(call, ToolEvent)
    }

    def call_around(span: str | None) -> str | None:
        while span and span not in calls:
            span = parents.get(span)
        return calls[span] if span else None

    return [
        Step(**{key: str(event.data[key]) for key in _KEYS}, tool_call=call_around(event.span_id))
        for event in sample.events
        if isinstance(event, InfoEvent) and event.source == _SOURCE and isinstance(event.data, dict)
    ]
