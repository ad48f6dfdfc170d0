"""The types of calls' arguments.

Keywords have the names of the fields of api/openapi.yaml, and None leaves a field out. Most of their TypedDicts
are generated from that file, into _options.py.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Protocol

from ramet._options import *  # noqa: F403
from ramet._options import Change, RacerOptions
from ramet.models import BranchInfo, Commit, Point, Result, Tag


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


BranchRef = BranchInfo | str
Ref = BranchInfo | Commit | Result | Tag | str
GuestPath = str | bytes | PathLike[str]
Content = str | bytes | bytearray | memoryview | Readable
Metadata = Mapping[str, str]

Command = str | Sequence[str]
"""A line for the shell, or a program with its arguments."""

Pixel = Sequence[int] | Mapping[str, int] | Point
"""A point on a screen, as (x, y), as {"x": x, "y": y}, or as a Point."""


@dataclass(frozen=True)
class At:
    """Stands for a branch in the calls that read files, which then read the commit that `ref` names."""

    ref: Ref


class Racer(RacerOptions):
    """A command of a race, with options that replace those of the race."""

    command: Command


# Each desktop action takes only some of the keywords of ActOptions.


class DesktopOptions(Change, total=False):
    wait_ms: int | None
    metadata: Metadata | None


class DragOptions(DesktopOptions, total=False):
    button: str | None
    hold: str | None


class ClickOptions(DragOptions, total=False):
    clicks: int | None


class ScrollOptions(DesktopOptions, total=False):
    at: Pixel | None
    dx: int | None
    dy: int | None
    hold: str | None
