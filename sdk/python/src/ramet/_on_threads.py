"""The concurrency primitives of the blocking Ramet. Each stands in for the one of its name in _on_asyncio."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Lock, Thread
from time import sleep
from typing import Annotated, TypeVar

__all__ = ["Lock", "Outcome", "every", "settle", "shield", "sleep", "to_thread"]

T = TypeVar("T")
Outcome = Annotated[T, "needs no await"]


def settle(result: object) -> None:
    """Does nothing, because a blocking callback has ended when it returns."""


def shield(result: T) -> T:
    """Does nothing, because a blocking call cannot be cancelled."""
    return result


def to_thread(function: Callable[..., T], *args: object) -> T:
    return function(*args)


@contextmanager
def every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    """Runs an action at an interval, in the background, until the block ends."""
    ended = Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            action()

    Thread(target=repeat, name="ramet-guard", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
