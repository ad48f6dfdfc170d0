"""The calls on a branch's desktop."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from typing_extensions import Unpack

from ramet._request import get, route, submit
from ramet.errors import InvalidRequest
from ramet.models import Commit, Point
from ramet.options import (
    ActOptions,
    BranchRef,
    ClickOptions,
    DesktopOptions,
    DragOptions,
    Pixel,
    Ref,
    ScrollOptions,
)

from .transport import AsyncTransport


def _point(given: Any) -> dict[str, int] | None:
    """Returns a point in any of its forms as the API has it, or raises InvalidRequest."""
    if given is None:
        return None
    with suppress(KeyError, OverflowError, TypeError, ValueError):
        if isinstance(given, Point):
            x, y = given.x, given.y
        else:
            x, y = (given["x"], given["y"]) if isinstance(given, Mapping) else given
        if (int(x), int(y)) == (x, y):
            return {"x": int(x), "y": int(y)}
    raise InvalidRequest(f"{given!r} is not a point", "Give (x, y) in whole pixels.")


class AsyncDesktopCalls:
    _transport: AsyncTransport

    async def _act(self, branch: BranchRef, action: str, /, **fields: Any) -> Commit:
        fields |= {name: _point(fields.get(name)) for name in ("at", "to")}
        request = submit("POST", route("branches", branch, "desktop", "actions"), action=action, **fields)
        return await self._transport.call(request, Commit)

    async def act(self, branch: BranchRef, *, action: str, **options: Unpack[ActOptions]) -> Commit:
        """Does an action that is given as data, as from a model's tool call.

        Like every action, it wakes the branch, and returns a commit whose picture `get_screenshot` reads.
        """
        return await self._act(branch, action, **options)

    async def take_screenshot(self, branch: BranchRef, **options: Unpack[DesktopOptions]) -> Commit:
        """Commits a branch with its screen, and sends no input."""
        return await self._act(branch, "screenshot", **options)

    async def click(self, branch: BranchRef, at: Pixel | None = None, **options: Unpack[ClickOptions]) -> Commit:
        """Clicks at a point, or where the pointer is."""
        return await self._act(branch, "click", at=at, **options)

    async def move_pointer(self, branch: BranchRef, at: Pixel, **options: Unpack[DesktopOptions]) -> Commit:
        return await self._act(branch, "move", at=at, **options)

    async def drag(self, branch: BranchRef, at: Pixel | None, to: Pixel, **options: Unpack[DragOptions]) -> Commit:
        """Presses at one point, or with None where the pointer is, and lets go at another."""
        return await self._act(branch, "drag", at=at, to=to, **options)

    async def scroll(self, branch: BranchRef, **options: Unpack[ScrollOptions]) -> Commit:
        """Turns the wheel by `dx` notches to the right and `dy` down."""
        return await self._act(branch, "scroll", **options)

    async def type_text(self, branch: BranchRef, text: str, **options: Unpack[DesktopOptions]) -> Commit:
        """Types text in any writing system. A line break presses Enter, and a tab Tab."""
        return await self._act(branch, "type", text=text, **options)

    async def press_keys(self, branch: BranchRef, keys: str, **options: Unpack[DesktopOptions]) -> Commit:
        """Presses keys or combinations that are separated by spaces, such as "ctrl+a Delete"."""
        return await self._act(branch, "key", keys=keys, **options)

    async def get_screenshot(self, ref: Ref) -> bytes:
        """Returns the PNG that an action's commit holds. A branch stands for its last step, not for its screen now."""
        return await self._transport.fetch(get(route("refs", ref, "screenshot")))

    async def get_screen(self, branch: BranchRef) -> bytes:
        """Returns a running branch's screen as a PNG. It makes no commit, and does not wake it or keep it awake."""
        return await self._transport.fetch(get(route("branches", branch, "desktop", "screen")))
