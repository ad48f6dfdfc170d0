"""What the two clients cannot share, for Ramet. _on_asyncio has the same names."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Lock, Thread
from time import sleep
from typing import Annotated, TypeVar

__all__ = ["Lock", "Outcome", "every", "shield", "sleep", "to_thread"]

T = TypeVar("T")
Outcome = Annotated[T, "needs no await"]


def shield(result: T) -> T:
    return result


def to_thread(function: Callable[..., T], *args: object) -> T:
    return function(*args)


@contextmanager
def every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    over = Event()

    def repeat() -> None:
        while not over.wait(seconds):
            action()

    Thread(target=repeat, name="ramet-guard", daemon=True).start()
    try:
        yield
    finally:
        over.set()
